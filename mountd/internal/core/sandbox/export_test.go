package sandbox

import (
	"context"

	"harness/fs"
	"harness/guest"
)

// PurgeOfGuests spares a test the hundreds of forks after which the daemon does this.
func (h *Host) PurgeOfGuests(keep int) (Purged, error) { return h.purgeOfGuests(keep) }

// HandOverWithin spares a test the millions of names that fill the usual room.
func HandOverWithin(ctx context.Context, folder fs.Dir, to guest.User, room int) error {
	return handOver(ctx, folder, to, 0, room)
}
