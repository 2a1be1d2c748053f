package store

// KnownFormat returns the namespace's format as it was last read. It does not ask Redis.
func (s *Store) KnownFormat() int { return s.meta.Load().format }
