package api

import (
	"cmp"
	"crypto/rand"
	"strings"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

func describeSandbox(s *sandbox.Sandbox) wire.Sandbox {
	info := s.Info()
	described := wire.Sandbox{ID: s.ID(), Name: s.Name(), Status: string(info.Status), State: string(info.State),
		Head: idText(info.Head), Branch: info.Branch, Backend: info.Backend,
		Image: info.Shape.Image, CPUs: info.Shape.CPUs, Memory: info.Shape.Memory, Disk: info.Shape.Disk,
		Capabilities: append([]string{}, info.Shape.Capabilities...), WorkDir: cmp.Or(info.Shape.WorkDir, "/root"),
		Autocommit: info.Settings.Autocommit, IdleMS: info.Settings.Idle.Milliseconds(),
		CreatedAt: info.Created.UTC(), LastUsedAt: info.LastUsed.UTC()}
	if info.Failure != nil {
		described.Error = info.Failure.Error()
	}
	return described
}

func idText(id cas.Hash) string {
	if id.IsZero() {
		return ""
	}
	return id.String()
}

// describeAll never returns nil, which JSON would show as null.
func describeAll[From, To any](all []From, describe func(From) To) []To {
	described := make([]To, len(all))
	for i, one := range all {
		described[i] = describe(one)
	}
	return described
}

func listSandboxes(q *request) ([]wire.Sandbox, error) {
	return describeAll(q.visible(), describeSandbox), nil
}

func getSandbox(q *request) (wire.Sandbox, error) { return describeSandbox(q.sandbox), nil }

func generateName() string { return "box-" + strings.ToLower(rand.Text()[:8]) }

func createSandbox(q *request, body wire.Create) (wire.Sandbox, error) {
	plan, err := q.planOf(cmp.Or(body.Name, generateName()), body)
	if err != nil {
		return wire.Sandbox{}, err
	}
	s, err := q.World.Create(plan)
	if err != nil {
		return wire.Sandbox{}, err
	}
	q.w.Header().Set("Location", "/sandboxes/"+s.ID())
	return describeSandbox(s), nil
}

func shapeOf(body wire.Create) (sandbox.Shape, error) {
	shape := sandbox.DefaultShape()
	shape.Image, shape.CPUs = cmp.Or(body.Image, shape.Image), cmp.Or(body.CPUCores, shape.CPUs)
	if body.CPUs != nil {
		shape.CPUs = *body.CPUs
	}
	var memoryErr, diskErr error
	shape.Memory, memoryErr = sizeOr(body.Memory, cmp.Or(int64(body.MemoryMB)<<20, shape.Memory))
	shape.Disk, diskErr = sizeOr(body.Disk, cmp.Or(int64(body.DiskGB)<<30, shape.Disk))
	return shape, cmp.Or(blame("memory", memoryErr), blame("disk", diskErr),
		blame("cpu_cores", sandbox.Shape{CPUs: body.CPUCores}.CheckGiven()),
		blame("memory_mb", sandbox.Shape{Memory: int64(body.MemoryMB) << 20}.CheckGiven()),
		blame("disk_gb", sandbox.Shape{Disk: int64(body.DiskGB) << 30}.CheckGiven()))
}

func sizeOr(size wire.ByteSize, otherwise int64) (int64, error) {
	if size == "" {
		return otherwise, nil
	}
	return ctl.ParseSize(string(size))
}

func deleteSandbox(q *request) (wire.Done, error) {
	return wire.Done{OK: true}, outside.Remove(q.unhurried(), q.sandbox)
}
