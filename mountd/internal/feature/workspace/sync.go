package workspace

import (
	"context"
	"errors"
	"time"

	"harness/fs"
	"harness/mountd/internal/hostdir"
)

// A Result says what a sync did, or would do. Paths are relative and sorted.
type Result struct {
	Changes []Change
	// Conflicts changed on both sides. They are left alone, and stay conflicts
	// until the sides are equal or one of them is as it was.
	Conflicts []string
	// Baseline, unless it is nil, replaces the old one. It may come with an error.
	Baseline Baseline
}

// A Change is one to the host's folder.
type Change struct {
	Kind byte // 'A' for added, 'M' for modified, 'D' for deleted
	Path string
}

// Preview returns what Sync would do, and changes neither side.
func Preview(ctx context.Context, host string, guest fs.Dir, base Baseline) (Result, error) {
	return withPlan(ctx, host, guest, base, func(w *writer, _ *history, _ string) (Result, error) {
		return w.plan.result(), nil
	})
}

// Sync brings the host what the guest has changed since base, except where the
// host has changed too. Nothing flows the other way.
func Sync(ctx context.Context, host string, guest fs.Dir, base Baseline) (Result, error) {
	return withPlan(ctx, host, guest, base, func(w *writer, past *history, id string) (Result, error) {
		failure := w.apply(ctx)
		// What has reached the host is recorded even if the caller has given up.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		unmarked := past.advance(ctx, guest, id, w.agreed)
		result := w.plan.result()
		var err error
		result.Baseline, err = past.encode()
		return result, errors.Join(failure, unmarked, err)
	})
}

func withPlan(ctx context.Context, host string, guest fs.Dir, base Baseline, use func(*writer, *history, string) (Result, error)) (Result, error) {
	past, err := base.decode()
	if err != nil {
		return Result{}, err
	}
	root, err := hostdir.Open(host)
	if err != nil {
		return Result{}, err
	}
	defer root.Close()
	id, err := past.current(ctx, guest)
	if err != nil {
		return Result{}, err
	}
	p, err := makePlan(ctx, root, guest, past.at(id))
	if err != nil {
		return Result{}, err
	}
	w, err := newWriter(ctx, root, p)
	if err != nil {
		return Result{}, err
	}
	return use(w, past, id)
}
