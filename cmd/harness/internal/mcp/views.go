package mcp

import (
	"maps"
	"sync"
)

// views remembers each file's ETag as the agent last saw it. A tag stands for
// content, so it holds good across checkouts and in forks.
type views struct {
	mu    sync.Mutex
	tags  map[string]map[string]string // by sandbox and path
	locks map[string]*sync.Mutex       // by sandbox
}

// A view is of one file. Until it is closed, no other call has one in that
// sandbox, so calls that an agent makes at once do not refuse each other.
type view struct {
	views         *views
	sandbox, path string
	close         func()
}

func (v *views) open(sandbox, path string) view {
	v.mu.Lock()
	v.know(sandbox)
	lock := v.locks[sandbox]
	v.mu.Unlock()
	lock.Lock()
	return view{v, sandbox, path, lock.Unlock}
}

// know is called with mu held.
func (v *views) know(sandbox string) {
	if v.tags == nil {
		v.tags, v.locks = map[string]map[string]string{}, map[string]*sync.Mutex{}
	}
	if v.tags[sandbox] == nil {
		v.tags[sandbox], v.locks[sandbox] = map[string]string{}, new(sync.Mutex)
	}
}

func (v *views) inherit(fork, source string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.know(fork)
	maps.Copy(v.tags[fork], v.tags[source])
}

// seen returns "" for a file that was never seen, or was seen to be missing.
func (v view) seen() string {
	v.views.mu.Lock()
	defer v.views.mu.Unlock()
	return v.views.tags[v.sandbox][v.path]
}

func (v view) see(tag string) {
	v.views.mu.Lock()
	defer v.views.mu.Unlock()
	v.views.tags[v.sandbox][v.path] = tag
}
