// Package build makes images from Dockerfiles. The steps of a stage run in one
// temporary sandbox, and each ends in a commit of its disk.
//
// Nothing of a build lasts but what is in the store: the disks of its steps, and
// at the end the image. An image is replaced in one transaction, or not at all.
package build

import (
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"harness/cas"
	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/internal/feature/network"
	"harness/mountd/internal/hostdir"
	"harness/mountd/wire"
)

// An Order describes a build.
type Order struct {
	Name string
	Also []string // more names for the image
	ID   string   // that the image keeps, for a caller that tells its builds apart
	// Recipe, if set, stands in for the Dockerfile. Its image always keeps the build's
	// sizes, and has its base's service unless the order has a start command.
	Recipe  *dockerfile.Recipe
	Context io.Reader // a tar
	File    string    // in the context
	Target  string
	Args    map[string]string
	NoCache bool
	Service sandbox.Service // without its Dir; only a recipe's may have a User

	Shape     sandbox.Shape // its sizes and capabilities
	DiskGiven bool          // else a built base keeps its own size
	Backend   string
	Net       string

	// Maker is empty for those who may do anything. Any other shares steps only
	// with itself, replaces only its own images, and is left no sandbox to enter.
	Maker string
	// MayUse refuses an image that FROM or COPY --from names.
	MayUse func(name string) error
	By     string // as the audit trail names them
	// Report hears of the progress, one event at a time.
	Report func(wire.BuildEvent)

	builtIn string // a digest of all that harness itself puts in the image
}

// A Service runs the builds of one daemon.
type Service struct {
	// Guard judges the folders that the daemon is asked to read as contexts.
	Guard hostdir.Guard

	host    *sandbox.Host
	network *network.Service
	steps   *stepCache
	// providing has one call for each back end.
	providing singleflight.Group

	mu     sync.Mutex
	busy   map[string]chan struct{} // by image; closed when its build ends
	failed map[string]leftover      // by image
}

// A leftover is the sandbox of a step that failed.
type leftover struct {
	sandbox  *sandbox.Sandbox
	lastUsed time.Time
}

// Open returns a service for a host that has not started yet.
func Open(host *sandbox.Host, network *network.Service, guard hostdir.Guard) (*Service, error) {
	steps, err := openSteps(host)
	return &Service{Guard: guard, host: host, network: network, steps: steps, busy: map[string]chan struct{}{}, failed: map[string]leftover{}}, err
}

var namePattern = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*:[0-9]+/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]*)?$`)

// CheckName refuses what could not name a built image.
func CheckName(name string) error {
	const most = 200
	switch {
	case len(name) > most || !namePattern.MatchString(name):
		return fs.Errorf(syscall.EINVAL, "%.80q cannot name an image; use up to %d small letters, digits, '.', '_', '-' and '/', and perhaps :TAG", name, most)
	case isBuiltIn(sandbox.BuiltName(name)):
		return fs.Errorf(syscall.EEXIST, "%s is a built-in image; choose another name", sandbox.BuiltName(name))
	}
	return nil
}

func isBuiltIn(name string) bool {
	return name == image.Scratch || slices.Contains(image.BuiltIn(), name)
}

// Build runs until the image is stored or ctx ends, and leaves no sandbox running.
func (v *Service) Build(ctx context.Context, order Order) (sandbox.Built, error) {
	order.Name = sandbox.BuiltName(order.Name)
	ctx, cancel := v.host.WhileOpen(ctx)
	defer cancel()
	b := &build{Service: v, Order: order, bases: map[baseName]*base{}}
	built, err := b.inTurn(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return built, err
}

// inTurn lets one build of a name run at a time.
func (b *build) inTurn(ctx context.Context) (sandbox.Built, error) {
	done := make(chan struct{})
	for {
		b.mu.Lock()
		other := b.busy[b.Name]
		b.busy[b.Name] = cmp.Or(other, done)
		b.mu.Unlock()
		if other == nil {
			break
		}
		select {
		case <-other:
		case <-ctx.Done():
			return sandbox.Built{}, ctx.Err()
		}
	}
	defer func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.busy, b.Name)
		close(done)
	}()
	defer b.close()
	return b.run(ctx)
}

// removeLeftover removes what the last failed build of an image left, unless somebody has used it.
func (v *Service) removeLeftover(ctx context.Context, name string) {
	v.mu.Lock()
	left, found := v.failed[name]
	delete(v.failed, name)
	v.mu.Unlock()
	if found && left.sandbox.Listed() && left.sandbox.Info().LastUsed.Equal(left.lastUsed) {
		v.warnIf(left.sandbox.Remove(ctx), "removing the sandbox of a failed build failed")
	}
}

func (v *Service) warnIf(err error, what string) {
	if err != nil && !errors.Is(err, syscall.ESHUTDOWN) {
		v.host.Log.Warn(what, "error", err)
	}
}

// Tag gives a built image another name, in place of any image that had it.
func (v *Service) Tag(name, as string) (sandbox.Built, error) {
	var unpins []func()
	built, found := v.host.HoldBuilt(name, func(root cas.Root) { unpins = append(unpins, v.host.Pin(root)) })
	for _, unpin := range unpins {
		defer unpin()
	}
	if !found {
		return built, fs.Errorf(syscall.ENOENT, "there is no built image %.200q; only those can take another name", name)
	}
	built.Name, built.Maker, built.BuiltIn = sandbox.BuiltName(as), "", ""
	return v.host.SaveBuilt(built, nil, func(sandbox.Built) error { return nil })
}

// Remove forgets a built image, and the steps that no other has.
func (v *Service) Remove(name string) error {
	removed, err := v.host.RemoveBuilt(name)
	if err != nil {
		return err
	}
	return v.steps.drop(func(key string, _ time.Time) bool { return slices.Contains(removed.Steps, key) })
}

// Prune forgets every step that is not part of an image.
func (v *Service) Prune() error { return v.steps.drop(func(string, time.Time) bool { return true }) }
