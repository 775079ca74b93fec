package soak

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fileNames are the files in a guest's /root that the model knows.
func fileNames() []string { return []string{"f0", "f1", "f2", "f3", "f4", "f5"} }

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// A machine is what a guest holds: files on its disk, and a value in its memory.
type machine struct {
	files map[string]string // their digests
	value string

	unsynced map[string]bool // a crash may do anything to these
	// These are left by a crash, until the machine has been looked at.
	unknown   map[string]bool
	forgetful bool // it may have booted, and lost the value
}

func newMachine() machine {
	return machine{files: map[string]string{}, unsynced: map[string]bool{}, unknown: map[string]bool{}}
}

func (m machine) clone() machine {
	m.files, m.unsynced, m.unknown = maps.Clone(m.files), maps.Clone(m.unsynced), maps.Clone(m.unknown)
	return m
}

// put changes a file. An empty digest removes it.
func (m *machine) put(name, digest string) {
	if m.files[name] = digest; digest == "" {
		delete(m.files, name)
	}
	m.unsynced[name] = true
	delete(m.unknown, name)
}

func (m machine) allowsFiles(found map[string]string) error {
	for _, name := range fileNames() {
		if !m.unknown[name] && found[name] != m.files[name] {
			return fmt.Errorf("file %s is %.8q, and should be %.8q", name, found[name], m.files[name])
		}
	}
	return nil
}

func (m machine) allows(found machine) error {
	if found.value != m.value && (found.value != "" || !m.forgetful) {
		return fmt.Errorf("the value in memory is %q, and should be %q", found.value, m.value)
	}
	return m.allowsFiles(found.files)
}

// A commit goes by its message, which is known even if the answer was lost.
type commit struct {
	machine
	ancestors []string // dropped ones too
}

// A position is where a sandbox stands.
type position struct {
	machine
	head, branch string
}

// A box is a sandbox.
type box struct {
	position
	commits  map[string]commit
	branches map[string]string
	paused   bool
	left     *position // what `checkout -` brings back, where that is simple
}

func (b *box) clone() *box {
	c := *b
	c.machine, c.commits, c.branches = b.machine.clone(), maps.Clone(b.commits), maps.Clone(b.branches)
	return &c
}

// snapshot returns the machine as a child of head.
func (b *box) snapshot() commit {
	saved := commit{b.machine.clone(), append(slices.Clone(b.commits[b.head].ancestors), b.head)}
	clear(saved.unsynced)
	return saved
}

func (b *box) commit(message string) {
	b.commits[message] = b.snapshot()
	clear(b.unsynced)
	if b.head, b.left, b.paused = message, nil, false; b.branch != "" {
		b.branches[b.branch] = message
	}
}

func (b *box) moveTo(message, branch string) {
	b.position, b.left, b.paused = position{b.commits[message].clone(), message, branch}, nil, false
}

// borrow takes a commit and its history from another box, back to one that it has.
func (b *box) borrow(from *box, message string, c commit) {
	if _, has := b.commits[message]; has {
		return
	}
	b.commits[message] = c
	for _, ancestor := range slices.Backward(c.ancestors) {
		if kept, ok := from.commits[ancestor]; ok {
			b.borrow(from, ancestor, kept)
			return
		}
	}
}

// history puts into words all but the machine.
func (b *box) history() string {
	return fmt.Sprintf("head %q on %q, branches %q, commits %q", b.head, b.branch, b.branches, sorted(b.commits))
}

// A model is one client's sandboxes, by name.
type model map[string]*box

func (m model) clone() model {
	c := model{}
	for name, b := range m {
		c[name] = b.clone()
	}
	return c
}

// crashed is the model after its running machines may have died.
func (m model) crashed() model {
	c := m.clone()
	for _, b := range c {
		if !b.paused {
			maps.Copy(b.unknown, b.unsynced)
			b.forgetful = true
		}
		b.left = nil
	}
	return c
}

func (m model) history() string {
	var text strings.Builder
	for _, name := range sorted(m) {
		fmt.Fprintf(&text, "\n\t%s: %s", name, m[name].history())
	}
	return text.String()
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
