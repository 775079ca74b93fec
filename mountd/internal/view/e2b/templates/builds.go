package templates

import (
	"cmp"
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
		oldest := slices.IndexFunc(s.all, func(b *oneBuild) bool { return b.progress.current() != building })
		s.all = slices.Delete(s.all, oldest, oldest+1)
	}
}

// find shows a build only to its own key, and to those that may do anything.
func (s *builds) find(c *call.Call) (*oneBuild, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := c.R.PathValue("build")
	at := slices.IndexFunc(s.all, func(b *oneBuild) bool { return b.id == id && (b.key == c.Key.ID || c.Key.Unlimited()) })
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
	if err := s.run(c, b, body); err != nil {
		b.progress.end(err)
		return err
	}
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

// run returns once the build is under way. That lasts beyond the request, unless its key is revoked.
func (s *builds) run(c *call.Call, b *oneBuild, body definition) error {
	recipe, err := body.recipe(c)
	if err != nil {
		return err
	}
	builder, err := ops.Ask(c.Key.Life(), c.Do(), ops.Build{Recipe: recipe, Also: b.images[1:], ID: b.id,
		Build: wire.Build{Name: b.images[0], NoCache: body.Force, Start: body.StartCmd, Ready: body.ReadyCmd, Keys: b.keys}})
	if err != nil {
		return err
	}
	files, err := s.uploads.open(b.key, body.hashes())
	if err != nil {
		return err
	}
	go func() {
		context := files.context()
		defer context.Close()
		_, err := builder(context, b.progress.add)
		b.progress.end(err)
	}()
	return nil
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
