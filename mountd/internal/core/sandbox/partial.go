package sandbox

import "cmp"

// CheckGiven checks the numbers that are not zero, so that a view can tell
// which of its fields is at fault.
func (s Shape) CheckGiven() error {
	s.CPUs, s.Memory, s.Disk = cmp.Or(s.CPUs, 1), cmp.Or(s.Memory, minMemory), cmp.Or(s.Disk, minDisk)
	_, err := s.checked()
	return err
}
