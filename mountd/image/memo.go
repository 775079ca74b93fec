package image

import (
	"context"
	"os"
	"sync"
	"syscall"
)

// A Memo spares each boot the reading and hashing of an init that has not changed.
// Its zero value is ready for use.
type Memo struct {
	mu      sync.Mutex
	init    *initProgram
	version fileVersion
}

// An initProgram is harness-guest as /init, and whatever it needs in order to start.
type initProgram struct {
	files []file

	mu      sync.Mutex
	digests map[string]string // by seed
}

// A fileVersion changes whenever its file is written or replaced.
type fileVersion struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

func (c Cache) initProgram(ctx context.Context) (*initProgram, error) {
	m := c.Memo
	if m == nil {
		m = &Memo{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	version := c.initVersion()
	// The version says nothing of libraries, so an init that has any is read each time.
	if m.init == nil || m.version != version || len(m.init.files) > 1 {
		files, err := c.initFiles(ctx)
		if err != nil {
			return nil, err
		}
		m.init, m.version = &initProgram{files: files, digests: map[string]string{}}, version
	}
	return m.init, nil
}

// initVersion is zero if there is no init, which reading it then explains.
func (c Cache) initVersion() fileVersion {
	path, _ := c.findInit()
	info, err := os.Stat(path)
	if err != nil {
		return fileVersion{}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fileVersion{stat.Dev, stat.Ino, stat.Size, stat.Ctim}
}

func (p *initProgram) digest(seed string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.digests[seed] == "" {
		p.digests[seed] = digestFiles(seed, p.files)
	}
	return p.digests[seed]
}
