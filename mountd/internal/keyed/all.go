package keyed

import (
	"context"
	"slices"
)

// TakeAll takes distinct keys in their sorted order, so that two callers never wait for each other.
func (t *Semaphores) TakeAll(ctx context.Context, keys []string) (release func(), err error) {
	var releases []func()
	release = func() {
		for _, release := range releases {
			release()
		}
	}
	for _, key := range slices.Sorted(slices.Values(keys)) {
		one, err := t.Take(ctx, key)
		if err != nil {
			release()
			return nil, err
		}
		releases = append(releases, one)
	}
	return release, nil
}
