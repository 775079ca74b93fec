package sandbox

import (
	"context"

	"harness/guest"
)

// WatchFolder begins a watch in the guest, waking it if need be. The watch outlasts
// a commit or a pause, but not a new link. It keeps no sandbox busy.
func (s *Sandbox) WatchFolder(ctx context.Context, dir string, recursive bool) (*guest.Watch, error) {
	client, release, err := s.use(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	return client.Watch(ctx, dir, recursive)
}

// Wake wakes the guest if need be. Unlike Resume, it waits for no command while the guest runs.
func (s *Sandbox) Wake(ctx context.Context) error {
	_, release, err := s.use(ctx)
	if err == nil {
		release()
	}
	return err
}
