package sandbox

// PurgeOfGuests spares a test the hundreds of forks after which the daemon does this.
func (h *Host) PurgeOfGuests(keep int) (Purged, error) { return h.purgeOfGuests(keep) }
