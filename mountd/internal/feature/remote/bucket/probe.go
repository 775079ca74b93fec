package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"syscall"

	"harness/fs"
)

// racers is small because some servers make each loser wait a second.
const racers = 2

// Probe refuses a bucket on which two racing Swaps could both succeed. Many
// servers take a condition and ignore it, or check it before they write.
func Probe(ctx context.Context, b Bucket) error {
	key := "probe-" + rand.Text()
	defer func() { _ = b.Delete(ctx, key) }()
	if err := race(ctx, b, key, ""); err != nil {
		return err
	}
	_, version, err := b.Get(ctx, key, 1<<10)
	if err != nil {
		return err
	}
	return race(ctx, b, key, version)
}

// race has writers swap one version at once.
func race(ctx context.Context, b Bucket, key, version string) error {
	var results [racers]error
	var writers sync.WaitGroup
	for i := range results {
		writers.Go(func() { results[i] = b.Swap(ctx, key, fmt.Append(nil, version, i), version) })
	}
	writers.Wait()
	won := 0
	for _, err := range results {
		if err == nil {
			won++
		} else if !errors.Is(err, syscall.ESTALE) {
			return err
		}
	}
	if won != 1 {
		return fs.Errorf(syscall.ENOTSUP, "it let %d of %d racing conditional writes through, and not 1, so a push could overwrite another; "+
			"use a server that honours If-Match and If-None-Match, or a filesystem with flock", won, racers)
	}
	return nil
}
