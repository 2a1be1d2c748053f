// Package topology contains only tests. They run dueq on real Clusters, under real Sentinels, and over
// each kind of connection.
package topology
