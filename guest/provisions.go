package guest

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"sync"
	"syscall"

	"harness/fs"
	"harness/guest/internal/protocol"
)

// FilesDir is where PutFile's files appear in the guest.
const FilesDir = protocol.FilesDir

const (
	maxFiles    = 32
	maxFileSize = 4 << 20
)

// provisions are what a client gives its guest apart from the disk. Wake names
// them all, so a restored guest that has them already costs no further message.
type provisions struct {
	lock  chan struct{} // held for a change or a Wake, and guards woken and files
	woken bool
	files map[string]placedFile

	mu     sync.Mutex
	shares map[string]*share
}

type placedFile struct {
	data  []byte
	label string
}

func newProvisions() provisions {
	return provisions{
		lock: make(chan struct{}, 1), files: map[string]placedFile{},
		shares: map[string]*share{protocol.ModulesShare: {dir: emptyFolder{}}},
	}
}

func (p *provisions) change(ctx context.Context, change func() error) error {
	select {
	case p.lock <- struct{}{}:
		defer func() { <-p.lock }()
		return change()
	case <-ctx.Done():
		return unanswered(ctx)
	}
}

func (p *provisions) mountPoints() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.shares)), func(name string) bool { return name == protocol.ModulesShare })
}

// PutFile makes a file that all may read in FilesDir, which is in the guest's
// memory. Nil data removes it. Like Mount, it only takes note before the first Wake.
func (c *Client) PutFile(ctx context.Context, name string, data []byte) error {
	if !fs.ValidName(name) || len(data) > maxFileSize {
		return fs.Errorf(syscall.EINVAL, "the file %.80q can't be put in the guest; give a plain name and at most 4 MiB", name)
	}
	p := &c.provisions
	return p.change(ctx, func() error {
		var file placedFile
		if data != nil {
			file = placedFile{bytes.Clone(data), protocol.Label(name, data)}
		}
		switch old, known := p.files[name]; {
		case old.label == file.label:
			return nil
		case !known && len(p.files) == maxFiles:
			return fs.Errorf(syscall.EDQUOT, "a guest may be given %d files; remove one", maxFiles)
		case p.woken:
			if err := c.sendFile(ctx, name, file.data); err != nil {
				return err
			}
		}
		if delete(p.files, name); data != nil {
			p.files[name] = file
		}
		return nil
	})
}

func (c *Client) sendFile(ctx context.Context, name string, data []byte) error {
	if err := c.need(protocol.FeatureShares); err != nil {
		return err
	}
	stream, err := c.ask(ctx, protocol.OpenPut, &protocol.Put{Name: name, Data: data, Remove: data == nil})
	if err == nil {
		hangUp(stream)
	}
	return err
}

// wakeProvided sends a Wake that names all provisions, and then the files that the guest lacks.
func (c *Client) wakeProvided(ctx context.Context, request protocol.Request) (reply *protocol.Reply, err error) {
	p := &c.provisions
	err = p.change(ctx, func() error {
		request.Shares = p.mountPoints()
		for _, file := range p.files {
			request.Files = append(request.Files, file.label)
		}
		if reply, err = c.control.call(ctx, protocol.Wake, request); err != nil {
			return err
		}
		p.woken = true
		for name, file := range p.files {
			if !slices.Contains(reply.Lacks, file.label) {
				continue
			}
			// A guest that has filled its /run must still wake.
			if err := c.sendFile(ctx, name, file.data); err != nil && (ctx.Err() != nil || c.link.Err() != nil) {
				return err
			}
		}
		return nil
	})
	return reply, err
}
