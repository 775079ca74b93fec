// Package remote moves history between hosts: through remotes, which are S3
// buckets or folders, and in export files.
//
// Only commits and branches travel, and only to a remote that was added here.
// What arrives is checked before any sandbox sees it, and changes a sandbox in
// one transaction or not at all. A remote is recorded as needed before a clone
// relies on it, and stays so until no tree lacks a chunk.
//
// As with any command, a transfer that has begun outlives its caller.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
	"harness/mountd/internal/feature/remote/depot"
)

// Remotes are those of one daemon. They are an extension of the core.
type Remotes struct {
	sandbox.NoHooks
	dir   string
	tree  string // where the daemon is mounted, if it is
	store *cas.Store
	log   *slog.Logger
	host  *sandbox.Host

	ctx      context.Context
	cancel   context.CancelFunc
	work     sync.WaitGroup
	download downloader

	mu      sync.Mutex
	remotes map[string]*remote
	entries map[string]entry         // what is saved of them
	pushing map[string]chan struct{} // by sandbox ID; closed when that push ends
}

// An entry is a remote as remotes.json has it.
type entry struct {
	URL      string   `json:"url"`
	Download Download `json:"download,omitempty"`
}

// A Download says how clones get the chunks that they lack. It is empty if they lack none.
type Download string

// The ways to download.
const (
	OnDemand   Download = "on-demand"
	Background Download = "background" // and on demand
)

// A remote is one in use.
type remote struct {
	name, cache string
	bucket      *bucket.Meter
	probed      atomic.Bool
	// catalog is set while clones need it, and at no other time takes memory.
	catalog   atomic.Pointer[depot.Catalog]
	refreshed atomic.Int64 // Unix seconds
	problem   atomic.Pointer[string]
}

// Open reads the remotes of a host's home. It comes before the host starts, since
// sandboxes may need them for that.
func Open(host *sandbox.Host, tree string) (*Remotes, error) {
	store := host.Store
	r := &Remotes{host: host, dir: host.Dir, tree: tree, store: store, log: host.Log, remotes: map[string]*remote{}, entries: map[string]entry{},
		pushing: map[string]chan struct{}{}, download: downloader{kick: make(chan struct{}, 1)}}
	text, err := os.ReadFile(r.path())
	if err == nil {
		err = json.Unmarshal(text, &r.entries)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", r.path(), err)
	}
	for name, e := range r.entries {
		if r.remotes[name], _, err = r.newRemote(name, e.URL); err != nil {
			return nil, fmt.Errorf("%s: %w", r.path(), err)
		}
		if m := r.remotes[name]; e.Download != "" {
			m.catalog.Store(depot.Recall(m.bucket, m.cache))
			store.SetSource(onDemand{r})
		}
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r, nil
}

// Name implements sandbox.Extension.
func (*Remotes) Name() string { return "remotes" }

// Started goes on with the sandboxes' downloads.
func (r *Remotes) Started() {
	r.work.Go(r.downloadWhenKicked)
	r.download.restart()
}

// Close ends all transfers.
func (r *Remotes) Close() error {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.work.Wait()
	return nil
}

// transfer runs work that only the daemon's end interrupts.
func (r *Remotes) transfer(work func(context.Context) error) error {
	r.mu.Lock()
	if r.ctx.Err() != nil {
		r.mu.Unlock()
		return errClosing()
	}
	r.work.Add(1)
	r.mu.Unlock()
	defer r.work.Done()
	err := work(r.ctx)
	if errors.Is(err, context.Canceled) && r.ctx.Err() != nil {
		return errClosing()
	}
	return err
}

func errClosing() error {
	return fs.Errorf(syscall.ESHUTDOWN, "the daemon is shutting down; try again when it is back, and what has arrived is not sent twice")
}

func (r *Remotes) path() string { return filepath.Join(r.dir, "remotes.json") }

func (r *Remotes) newRemote(name, address string) (m *remote, plain string, err error) {
	if sandbox.CheckName(name) != nil {
		return nil, "", fs.Errorf(syscall.EINVAL, "%.80q cannot name a remote; use 1 to 63 letters, digits, '.', '_' or '-', other than ctl and err", name)
	}
	b, plain, err := bucket.Open(address)
	return &remote{name: name, cache: filepath.Join(r.dir, "remotes", name), bucket: &bucket.Meter{Bucket: b}}, plain, err
}

// save changes the entries, durably or not at all. The caller holds r.mu.
func (r *Remotes) save(edit func(map[string]entry)) error {
	entries := maps.Clone(r.entries)
	if edit(entries); maps.Equal(entries, r.entries) {
		return nil
	}
	text, err := json.MarshalIndent(entries, "", "  ")
	if err == nil {
		err = atomicfile.Write(r.path(), append(text, '\n'))
	}
	if err == nil {
		r.entries = entries
	}
	return err
}

// Add makes a folder if need be, and does not contact a bucket. With replace,
// the name may be taken: that is for a remote that has moved.
func (r *Remotes) Add(name, address string, replace bool) error {
	m, plain, err := r.newRemote(name, address)
	if err == nil && filepath.IsAbs(plain) {
		err = r.checkPath(plain)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	old, exists := r.entries[name]
	r.mu.Unlock()
	errExists := fs.Errorf(syscall.EEXIST, "remote %s exists already; choose another name, or add -f if it has moved", name)
	if exists && !replace && old.URL != plain {
		return errExists
	}
	if err := bucket.Make(m.bucket.Bucket); err != nil {
		return about(name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if old, exists = r.entries[name]; old.URL == plain {
		return nil
	} else if exists && !replace {
		return errExists
	}
	if err := r.save(func(entries map[string]entry) { entries[name] = entry{plain, old.Download} }); err != nil {
		return err
	}
	if r.remotes[name] = m; old.Download != "" {
		m.catalog.Store(depot.Recall(m.bucket, m.cache))
		r.download.restart()
	}
	return nil
}

// Remove forgets a remote, and leaves what is in it.
func (r *Remotes) Remove(ctx context.Context, name string) error {
	m, err := r.get(name)
	if err != nil {
		return err
	}
	// A sandbox that was only just removed may hold its trees a moment longer.
	for try := 0; try < 5 && m.catalog.Load() != nil && r.releaseIfWhole(ctx) != nil; try++ {
		time.Sleep(100 * time.Millisecond)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries[name].Download != "" {
		return fs.Errorf(syscall.EBUSY, "clones still need remote %s; finish their download with fetch, or delete them with rm --purge, even if they are removed", name)
	}
	if err := r.save(func(entries map[string]entry) { delete(entries, name) }); err != nil {
		return err
	}
	delete(r.remotes, name)
	return os.RemoveAll(m.cache)
}

func (r *Remotes) get(name string) (*remote, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m := r.remotes[name]; m != nil {
		return m, nil
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no remote %.80q; check the name, or add it with remote add NAME URL", name)
}

// Info is a remote at a glance.
type Info struct {
	Name, URL     string
	Sent, Fetched int64 // bytes, since the daemon started
	Download      Download
	Problem       string // why a download fails
}

// List describes the remotes, by name.
func (r *Remotes) List() []Info {
	r.mu.Lock()
	defer r.mu.Unlock()
	var infos []Info
	for name, e := range r.entries {
		m := r.remotes[name]
		info := Info{Name: name, URL: e.URL, Sent: m.bucket.Sent.Load(), Fetched: m.bucket.Fetched.Load(), Download: e.Download}
		if problem := m.problem.Load(); problem != nil {
			info.Problem = *problem
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return infos
}

// Sandboxes lists the names that a remote has.
func (r *Remotes) Sandboxes(ctx context.Context, name string) ([]string, error) {
	m, err := r.get(name)
	if err != nil {
		return nil, err
	}
	if _, err := depot.Stamped(ctx, m.bucket); err != nil {
		return nil, about(name, err)
	}
	files, err := depot.Names(ctx, m.bucket)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return sandbox.CheckName(name) != nil }), about(name, err)
}

// about says which remote an error is of.
func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("remote %s: %w", name, err)
}
