// Package mountd is the daemon. It puts together the store, the back ends and
// the sandboxes of one home, and serves them as files and over HTTP.
package mountd

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"harness/fs"
	"harness/fs/fuse"
	"harness/mountd/image"
	"harness/mountd/internal/capability"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/core/vmfiles"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/backup"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/feature/secret"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
	"harness/mountd/internal/view/api"
	"harness/mountd/internal/view/tree"
)

// Options say where and how a daemon serves.
type Options struct {
	Home Home
	// Dir is where the tree is mounted. Empty means /harness where that may be
	// used, else ~/harness.
	Dir      string
	NoMount  bool   // mount no tree; the API and Listen9P are still served
	Listen9P string // a unix socket's path, or HOST:PORT
	// Listen is where the API is served to those who have a token: HOST:PORT.
	// ListenE2B is the same for E2B's API. They and the PEM files for TLS take
	// the place of the config's.
	Listen, ListenE2B string
	TLSCert, TLSKey   string
	// Yields marks a daemon that was started on demand. It ends when one that
	// was not wants its home.
	Yields bool
	Log    *slog.Logger
}

type daemon struct {
	Options
	censor  secret.Censor // of Log
	tokens  *token.Store
	closers []func() error // in the order things were opened
}

// Serve runs a daemon until ctx ends, its tree is unmounted or a client shuts it
// down, and then pauses its sandboxes for the next one.
func Serve(ctx context.Context, options Options) error {
	d := &daemon{Options: options}
	d.Log = d.censor.Log(d.Log)
	err := d.serve(ctx)
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (d *daemon) onClose(closer func() error) { d.closers = append(d.closers, closer) }

func (d *daemon) serve(ctx context.Context) error {
	ctx, shutDown := context.WithCancel(ctx)
	defer shutDown()
	// What is wrong with the settings must not cost a running daemon its home.
	network, err := d.networkSettings()
	if err != nil {
		return err
	}
	lock, err := d.lockHome(ctx)
	if err != nil {
		return err
	}
	d.onClose(lock.Close)
	if err := backup.CheckFinished(d.Home.Dir); err != nil {
		return err
	}
	if last := lock.lastMountPoint(); last != "" {
		_ = fuse.ClearStale(last) // a live mount there is somebody else's
	}
	if err := d.prepareMountPoint(); err != nil {
		return err
	}
	if err := lock.describe(d.Dir, d.Yields); err != nil {
		d.Log.Warn("noting this daemon in its home failed", "error", err)
	}
	if d.tokens, err = token.Open(filepath.Join(d.Home.Dir, "tokens.json")); err != nil {
		return err
	}
	server, err := d.openAPI(network, shutDown)
	if err != nil {
		return err
	}
	unmounted, err := d.openViews(server, network)
	if err == nil {
		d.Log.Info("serving", "dir", d.Dir, "home", d.Home.Dir)
		select {
		case <-ctx.Done():
		case <-unmounted:
		}
		d.Log.Info("pausing the sandboxes")
	}
	// The views go last, so whoever sees the tree gone can start the next daemon.
	return errors.Join(err, server.End())
}

// openAPI builds the core, the features, the operations and the API, and starts the sandboxes.
func (d *daemon) openAPI(network networkSettings, shutDown func()) (*api.Server, error) {
	cache, err := imageCache(os.Stderr)
	if err != nil {
		return nil, err
	}
	policy, err := egress.ParsePolicy(cmp.Or(d.Home.Config.Net, "public"))
	if err != nil {
		return nil, err
	}
	harnesses := catalog.Catalog{Dir: filepath.Join(d.Home.Dir, "harnesses")}
	host, err := d.openHost(cache, harnesses)
	if err != nil {
		return nil, err
	}
	features, err := feature.Open(host, feature.Config{Tree: d.Dir, Images: cache, Net: policy, Harnesses: harnesses})
	if err != nil {
		return nil, err
	}
	d.onClose(features.Close)
	d.censor.Watch(features.Secrets.Vault)
	limits, metrics := d.Home.Config.Limits, api.NewMetrics()
	operations := ops.New(ops.Config{Host: host, Features: features, Tokens: d.tokens, Limits: limits.ofOps(), ServesE2B: network.e2bAddress != ""})
	server := api.New(api.Config{Ops: operations, Host: host, Agents: features.Agents, Tokens: d.tokens, Operators: network.operators, Metrics: metrics,
		Limits: limits.ofAPI(), Shutdown: shutDown})
	d.onClose(server.Close)
	if err := host.Start(slices.Concat([]sandbox.Extension{server.GuestCalls()}, features.Extensions(), []sandbox.Extension{metrics})...); err != nil {
		return nil, err
	}
	tellOfRepair(host)
	return server, nil
}

func (d *daemon) openHost(cache image.Cache, harnesses catalog.Catalog) (*sandbox.Host, error) {
	store, err := d.Home.openStore()
	if err != nil {
		return nil, err
	}
	d.onClose(store.Close)
	fromBackup := backup.IsUnopened(d.Home.Dir)
	if err := backup.NoteOpened(d.Home.Dir); err != nil {
		return nil, err
	}
	files, err := vmfiles.Open(filepath.Join(d.Home.Dir, "vm"), store, d.Log)
	if err != nil {
		return nil, err
	}
	d.onClose(files.Close)
	return sandbox.Open(sandbox.Config{Version: Version(), Dir: d.Home.Dir, Store: store, Files: files, Log: d.Log,
		Images:   agentImages{capability.Images{Cache: cache, Offered: d.capabilities()}, harnesses},
		Backends: d.Home.backends(cache, d.Log), Limits: d.Home.Config.Limits.ofCore(), NoSpare: d.Home.Config.NoSpare,
		KeepRemoved: d.Home.Config.keepRemoved(), FromBackup: fromBackup})
}

func (d *daemon) openViews(server *api.Server, network networkSettings) (unmounted <-chan struct{}, err error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	root := tree.New(server.Host, server.Agents, server.Ops.As(ops.Owner().Called("tree")), []string{program, RunCommand, d.Home.Dir})
	d.onClose(root.ShelveStrays)
	startAPI, err := d.listenAPI(server, network)
	if err != nil {
		return nil, err
	}
	startE2B, err := d.listenE2B(server, network)
	if err != nil {
		return nil, err
	}
	if d.Listen9P != "" {
		if err := d.listen9P(root); err != nil {
			return nil, err
		}
	}
	if !d.NoMount {
		if unmounted, err = d.mount(root, server.Host); err != nil {
			return nil, err
		}
	}
	// Clients wait until now, so an answer from /health means that all is up.
	startE2B()
	startAPI()
	return unmounted, nil
}

// RunCommand is the hidden command that a sandbox's run file calls, with the
// home, the sandbox's ID, "--" and what to run.
const RunCommand = "run-file"

func (d *daemon) mount(root fs.Dir, host *sandbox.Host) (unmounted <-chan struct{}, err error) {
	server, err := fuse.Mount(d.Dir, root, fuse.Options{Name: "harness", AllowOther: d.Home.Config.AllowOther, Log: d.Log,
		WatchLinks: host.WatchHistory})
	if err != nil {
		return nil, err
	}
	d.onClose(server.Unmount)
	return server.Done(), nil
}
