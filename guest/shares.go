package guest

import (
	"context"
	"path"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/ninep"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

const maxShares = 32

// A share is a folder that the guest may open one stream to at a time.
type share struct {
	dir    fs.Dir
	stream *mux.Stream
}

// Mount shows dir, live, at an absolute path in the guest, in place of whatever
// was shared there. Whatever dir allows, the guest may do.
//
// Shares belong to the client. Before its first Wake this only takes note, and
// Wake then makes the guest's mounts match. A process whose current folder is in
// a share goes on there if the new client has the same path.
func (c *Client) Mount(ctx context.Context, at string, dir fs.Dir) error {
	p := &c.provisions
	return p.change(ctx, func() error {
		if err := p.checkMountPoint(at); err != nil {
			return err
		}
		replaced := p.setShare(at, dir)
		err := c.tell(ctx, protocol.Mount, at)
		if err != nil {
			p.setShare(at, replaced)
		}
		return err
	})
}

// Unmount ends a share, even one that is in use.
func (c *Client) Unmount(ctx context.Context, at string) error {
	p := &c.provisions
	return p.change(ctx, func() error {
		if at == protocol.ModulesShare || p.setShare(at, nil) == nil {
			return fs.Errorf(syscall.ENOENT, "nothing is shared at %q; check the path", at)
		}
		return c.tell(ctx, protocol.Unmount, at)
	})
}

// MountModules shows dir as /lib/modules/RELEASE, which is empty until then. It
// must hold the uncompressed modules of the guest's kernel and depmod's files,
// and be read-only. The guest is not asked.
func (c *Client) MountModules(dir fs.Dir) { c.provisions.setShare(protocol.ModulesShare, dir) }

func (c *Client) tell(ctx context.Context, kind protocol.Kind, at string) error {
	if !c.provisions.woken {
		return nil
	}
	if err := c.need(protocol.FeatureShares); err != nil {
		return err
	}
	defer c.invalidateFiles()
	_, err := c.control.call(ctx, kind, protocol.Request{Shares: []string{at}})
	return err
}

func (p *provisions) checkMountPoint(at string) error {
	const maxPath = 1024
	if !path.IsAbs(at) || path.Clean(at) != at || at == "/" || len(at) > maxPath || strings.ContainsRune(at, 0) {
		return fs.Errorf(syscall.EINVAL, "a folder can't be shared at %.80q; give a plain absolute path, such as /data", at)
	}
	for _, own := range []string{"/proc", "/sys", "/dev", protocol.RunDir} {
		if at == own || nested(at, own) {
			return fs.Errorf(syscall.EINVAL, "a share at %s would hide the guest's %s; choose another path", at, own)
		}
	}
	others := 0
	for _, other := range p.mountPoints() {
		if nested(at, other) {
			return fs.Errorf(syscall.EINVAL, "one of the shares %s and %s would lie inside the other; choose another path", at, other)
		}
		if other != at {
			others++
		}
	}
	if others >= maxShares {
		return fs.Errorf(syscall.EDQUOT, "a guest may have %d shares; remove one", maxShares)
	}
	return nil
}

func nested(a, b string) bool { return strings.HasPrefix(a, b+"/") || strings.HasPrefix(b, a+"/") }

// setShare cuts off and returns what was there. A nil dir leaves nothing.
func (p *provisions) setShare(name string, dir fs.Dir) (replaced fs.Dir) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.shares[name]; old != nil {
		if replaced = old.dir; old.stream != nil {
			hangUp(protocol.Socket{Stream: old.stream})
		}
	}
	if delete(p.shares, name); dir != nil {
		p.shares[name] = &share{dir: dir}
	}
	return replaced
}

func (c *Client) acceptShare(stream *mux.Stream, body []byte) bool {
	var asked protocol.Share
	if protocol.Decode(body, &asked) != nil {
		return false
	}
	p := &c.provisions
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.shares[asked.Name]
	if s == nil || s.stream != nil {
		return false
	}
	s.stream = stream
	go func() {
		_ = ninep.Serve(protocol.Socket{Stream: stream}, s.dir, ninep.ServeOptions{Untrusted: true}) // the guest sees it end
		dismiss(stream)
		p.mu.Lock()
		defer p.mu.Unlock()
		s.stream = nil
	}()
	return true
}

// An emptyFolder stands in for modules that the host does not have.
type emptyFolder struct{}

func (emptyFolder) Stat(context.Context) (fs.Attr, error) {
	return fs.Attr{Mode: syscall.S_IFDIR | 0o555, Nlink: 2, Caching: fs.Frozen}, nil
}

func (emptyFolder) Lookup(context.Context, string) (fs.Node, fs.Attr, error) {
	return nil, fs.Attr{}, syscall.ENOENT
}

func (emptyFolder) List(context.Context) ([]fs.Entry, error) { return nil, nil }
