package cas

// Room returns ENOSPC if the disk is so full that new data would be refused.
func (s *Store) Room() error { return s.guard.Admit(s.dir, 0) }
