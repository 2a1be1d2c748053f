// Package suite holds only tests: the behaviour of package sqloutbox on Postgres, MariaDB and
// SQLite. They are in this module because they need the drivers.
//
//	go -C internal/sqltest test ./...
package suite
