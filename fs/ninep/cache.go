package ninep

import (
	"sync"
	"syscall"
	"time"

	"harness/fs"
)

const (
	cacheLife = 200 * time.Millisecond
	maxCached = 2048 // folders, and as many others
)

// A question is what a cached answer is about: the attributes at a path, the
// target of the link there, or the attributes of an open file.
type question struct {
	path   string
	target bool
	file   *fid
}

type answer struct {
	attr    fs.Attr
	target  string
	missing bool

	asked   ticket
	expires time.Time
}

// A ticket orders questions and invalidations. It is drawn before the server is
// asked, so that a slow reply cannot bring back what was dropped meanwhile.
type ticket uint64

// A cache remembers answers briefly. Folders are kept apart because every system
// call looks them up again, and most changes leave them alone. A change to any
// other file drops all the others, any of which may be a hard link to it.
type cache struct {
	life time.Duration

	mu      sync.Mutex
	issued  ticket
	dropped ticket // answers with this ticket or an older one are refused
	folders map[question]answer
	others  map[question]answer
}

func (c *cache) ticket() ticket {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.issued++
	return c.issued
}

func (c *cache) find(q question) (answer, bool) {
	if a, ok := c.folders[q]; ok {
		return a, true
	}
	a, ok := c.others[q]
	return a, ok
}

func (c *cache) get(q question) (answer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	a, ok := c.find(q)
	return a, ok && time.Now().Before(a.expires)
}

func (c *cache) put(q question, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known, _ := c.find(q); a.asked <= max(c.dropped, known.asked) || len(q.path) > syscall.PathMax {
		return
	}
	delete(c.folders, q)
	delete(c.others, q)
	shelf := &c.others
	if a.attr.Type() == syscall.S_IFDIR {
		shelf = &c.folders
	}
	if len(*shelf) >= maxCached {
		*shelf, c.dropped = nil, max(c.dropped, a.asked)
	}
	if *shelf == nil {
		*shelf = map[question]answer{}
	}
	a.expires = time.Now().Add(c.life)
	(*shelf)[q] = a
}

// drop forgets all but the folders, and the folders at the given paths.
func (c *cache) drop(paths ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropped, c.others = c.issued, nil
	for _, path := range paths {
		delete(c.folders, question{path: path})
	}
}

func (c *cache) dropAll() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropped, c.others, c.folders = c.issued, nil, nil
}
