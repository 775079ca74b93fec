// Package machine runs guests: it boots and restores VMMs, and saves them to the
// store. It knows nothing of a sandbox's name, state or history.
//
// A Pool starts a Machine, with Boot or from a Snapshot with Restore. The Machine
// is then woken, used, saved, and ended. All that only makes a start quicker is
// in here too: templates, the spare, stages and the standby. The guest that
// comes of those is the same as without them.
package machine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"harness/cas"
	"harness/vmm"
)

// Backends finds the VMMs that work on this host.
type Backends interface {
	// Backend returns the one of that name, or the best if name is empty.
	Backend(ctx context.Context, name string) (vmm.Backend, error)
	// For returns one that can restore what was captured on a platform.
	For(ctx context.Context, platform vmm.Platform) (vmm.Backend, error)
}

// A FileServer shows a machine's memory and disk to its VMM, as files.
type FileServer interface {
	// Serve fills in the spec's files, and serves them until release is called.
	Serve(spec *vmm.Spec, memory cas.Root, disk *cas.View) (release func(), err error)
	// Hold makes the reads and writes of a disk's VMM wait, until resume names
	// the view to serve from then on. With nil they fail.
	Hold(disk *cas.View) (resume func(*cas.View), err error)
}

// Config is what a Pool is made of.
type Config struct {
	Scratch  string // an empty folder, on the filesystem of the machines' disks
	Store    *cas.Store
	Backends Backends
	Images   Images
	Files    FileServer
	Log      *slog.Logger
	NoSpare  bool // keep neither a spare nor a standby
	// Garbage is called when the pool has let go of stored trees.
	Garbage func()
}

// A Pool is where the machines of one daemon come from. It may be used concurrently.
type Pool struct {
	config Config

	// ctx ends at Stop, and with it whatever has not yet made a machine worth saving.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	kernel     atomic.Pointer[string] // its digest
	waits      waitClocks

	mu        sync.Mutex
	templates map[string]*templateSlot
	spare     *spare
	standby   *standby
}

// NewPool returns a pool with the templates that are among the store's repos.
func NewPool(config Config, repos []cas.Repo) *Pool {
	p := &Pool{config: config, templates: map[string]*templateSlot{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	for _, repo := range repos {
		if strings.HasPrefix(repo.Name, templateRepos) {
			// One that cannot be read is built again.
			_ = json.Unmarshal(repo.State, &p.templateSlot(repo.Name).template)
		}
	}
	return p
}

// Stop fails the boots that are under way, and starts nothing more ahead of its
// use. Machines that are running can still be saved.
func (p *Pool) Stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
}

// Wait returns when no VMM is left. It follows Stop, and the end of every Machine.
func (p *Pool) Wait() { p.background.Wait() }

func (p *Pool) warnIf(err error, what string) {
	if err != nil {
		p.config.Log.Warn(what, "error", err)
	}
}

// scratchPath names a folder that does not exist yet.
func (p *Pool) scratchPath(kind string) string {
	return filepath.Join(p.config.Scratch, kind+"-"+rand.Text())
}
