package templates

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

const (
	maxRemembered = 128
	maxRunning    = 20
)

// builds remembers the latest ones. The SDK requests a build, uploads its
// files, starts it with its steps, and then asks for its status until it ends.
type builds struct {
	uploads *uploads

	mu  sync.Mutex
	all []*oneBuild // the oldest first
}

type oneBuild struct {
	id, template string
	key          string // the ID of the one that requested it
	images       []string
	keys         wire.Keys
	progress     progress
	cancel       context.CancelCauseFunc // once it is under way; guarded by the builds' mu
}

type buildRequest struct {
	Name, Alias           string
	Tags                  []string
	CPUCount, MaxCPUCount int
	MemoryMB, MaxMemoryMB int64
	MinFreeDiskMB         int32
}

func (r buildRequest) keys() (wire.Keys, error) {
	usual := sandbox.DefaultShape()
	cpus, memory := cmp.Or(r.CPUCount, usual.CPUs), cmp.Or(r.MemoryMB, usual.Memory>>20)
	if r.MaxCPUCount > cpus || r.MaxMemoryMB > memory {
		return nil, call.Lacks("sandboxes that grow while they run (maxCpuCount and maxMemoryMB)")
	}
	keys := wire.Keys{"cpus": {strconv.Itoa(cpus)}, "memory": {fmt.Sprintf("%dM", memory)}}
	if r.MinFreeDiskMB > 0 {
		keys["disk"] = []string{fmt.Sprintf("%dM", usual.Disk>>20+int64(r.MinFreeDiskMB))}
	}
	return keys, nil
}

func (s *builds) request(c *call.Call) error {
	var body buildRequest
	if err := c.Read(&body); err != nil {
		return err
	}
	name, tag := split(cmp.Or(body.Name, body.Alias))
	if tag != "" || len(body.Tags) == 0 {
		body.Tags = append(body.Tags, cmp.Or(tag, defaultTag))
	}
	tags := slices.Compact(slices.Sorted(slices.Values(body.Tags)))
	images, err := imagesOf(name, tags)
	if err != nil {
		return err
	}
	keys, err := body.keys()
	if err != nil {
		return err
	}
	var random [16]byte
	_, _ = rand.Read(random[:]) // it never fails
	b := &oneBuild{id: asUUID(hex.EncodeToString(random[:])), template: name, key: c.Key.ID, images: images, keys: keys, progress: progress{status: waiting}}
	s.remember(b)
	return c.Send(http.StatusAccepted, map[string]any{"templateID": name, "buildID": b.id, "public": false,
		"names": []string{name}, "aliases": []string{name}, "tags": tags})
}

func (s *builds) remember(b *oneBuild) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, b)
	if len(s.all) > maxRemembered {
		s.forgetOne()
	}
}

// forgetOne takes the oldest of the key that has the most, so that no key crowds out another's. The caller holds mu.
func (s *builds) forgetOne() {
	idle := slices.DeleteFunc(slices.Clone(s.all), func(b *oneBuild) bool { return b.progress.current() == building })
	counts := map[string]int{}
	for _, b := range idle {
		counts[b.key]++
	}
	oldest := slices.MaxFunc(idle, func(a, b *oneBuild) int { return cmp.Compare(counts[a.key], counts[b.key]) })
	s.all = slices.DeleteFunc(s.all, func(b *oneBuild) bool { return b == oldest })
}

// isFor is true of a build's own key, and of those that may do anything.
func (b *oneBuild) isFor(c *call.Call) bool { return b.key == c.Key.ID || c.Key.Unlimited() }

func (s *builds) find(c *call.Call) (*oneBuild, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := c.R.PathValue("build")
	at := slices.IndexFunc(s.all, func(b *oneBuild) bool { return b.id == id && b.isFor(c) })
	if at < 0 {
		return nil, fs.Errorf(syscall.ENOENT, "the build %.80q was not found; the daemon remembers the last %d since it started", id, maxRemembered)
	}
	return s.all[at], nil
}

func (s *builds) start(c *call.Call) error {
	b, err := s.find(c)
	if err != nil {
		return err
	}
	var body definition
	if err := c.Read(&body); err != nil {
		return err
	}
	if err := s.begin(b); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(c.Key.Life())
	work, err := s.prepare(ctx, c, b, body)
	if err != nil {
		cancel(nil)
		b.progress.end(err)
		return err
	}
	s.supersede(c, b, cancel)
	go func() {
		defer cancel(nil)
		b.progress.end(work())
	}()
	return c.Send(http.StatusAccepted, nil)
}

func (s *builds) begin(b *oneBuild) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	running := 0
	for _, other := range s.all {
		if other.progress.current() == building {
			running++
		}
	}
	if running >= maxRunning {
		return call.WithStatus(http.StatusTooManyRequests, fs.Errorf(syscall.EAGAIN, "%d builds are running, which is the most; wait for one to end", running))
	}
	return b.progress.begin()
}

// supersede ends the earlier builds of b's images, as E2B does. The SDKs have no
// other way to end one, and b would wait for ever behind a step that hangs.
func (s *builds) supersede(c *call.Call, b *oneBuild, cancel context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.all {
		if other.cancel != nil && other.isFor(c) && slices.ContainsFunc(other.images, func(name string) bool { return slices.Contains(b.images, name) }) {
			other.cancel(fs.Errorf(syscall.ECANCELED, "a newer build of the template %s has taken this one's place", b.template))
		}
	}
	b.cancel = cancel
}

// prepare does all that can refuse a build. Its work lasts beyond the request, until ctx ends.
func (s *builds) prepare(ctx context.Context, c *call.Call, b *oneBuild, body definition) (work func() error, err error) {
	recipe, err := body.recipe(c)
	if err != nil {
		return nil, err
	}
	builder, err := ops.Ask(ctx, c.Do(), ops.Build{Recipe: recipe, Also: b.images[1:], ID: b.id,
		Build: wire.Build{Name: b.images[0], NoCache: body.Force, Start: body.StartCmd, Ready: body.ReadyCmd, Keys: b.keys}})
	if err != nil {
		return nil, err
	}
	files, err := s.uploads.open(b.key, body.hashes())
	if err != nil {
		return nil, err
	}
	return func() error {
		joined := files.context()
		defer joined.Close()
		_, err := builder(joined, b.progress.add)
		return err
	}, nil
}

func (s *builds) status(c *call.Call) error {
	const mostEntries = 100
	b, err := s.find(c)
	if err != nil {
		return err
	}
	status, log, reason := b.progress.read()
	entries, _, err := pageOf(c, log, "logsOffset", mostEntries)
	if err != nil {
		return err
	}
	answer := map[string]any{"templateID": b.template, "buildID": b.id, "status": status, "logs": []string{}, "logEntries": entries}
	if reason != nil {
		answer["reason"] = reason
	}
	return c.Send(http.StatusOK, answer)
}
