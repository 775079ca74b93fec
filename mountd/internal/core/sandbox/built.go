package sandbox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
)

const (
	builtRepos = "built/"
	// StepRepos begins the names of the repos that hold the steps of builds.
	StepRepos = "step/"
)

// A Built is an image that a build has made. It is in the store, and its name
// hides any other image's. Sandboxes take its trees, and never need it again.
type Built struct {
	Format int       `json:"format"`
	Name   string    `json:"name"`
	Made   time.Time `json:"made"`
	Size   int64     `json:"size"` // of the chunks that are not zeros
	Shape  Shape     `json:"shape"`
	Disk   cas.Root  `json:"disk"`
	// Running is the machine with its service ready. Disk is from before that started.
	Running *snapshot `json:"running,omitempty"`
	// Origin is set if it is a sandbox's commit. Then Disk and Running are of one instant.
	Origin *Origin `json:"origin,omitempty"`

	// The core only keeps these.
	Maker string   `json:"maker,omitempty"`
	Shell []string `json:"shell,omitempty"`
	Steps []string `json:"steps,omitempty"`
	// BuildID is what the build's caller knows it by.
	BuildID string `json:"build_id,omitempty"`
	// BuiltIn is set if harness built it for itself, and tells one version from another.
	BuiltIn string `json:"built_in,omitempty"`
}

// Digest differs between any two that make different sandboxes.
func (b Built) Digest() string {
	text, _ := json.Marshal(Built{Shape: b.Shape, Disk: b.Disk, Running: b.Running}) // plain values always encode
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

func (b Built) trees() []cas.Root {
	if b.Running == nil {
		return []cas.Root{b.Disk}
	}
	return slices.AppendSeq([]cas.Root{b.Disk}, maps.Values(b.Running.Trees))
}

// BuiltName is the one spelling of an image's name, which may leave out the tag latest.
func BuiltName(name string) string { return strings.TrimSuffix(name, ":latest") }

// builtImages are a host's. Whoever holds mu for reading can pin their trees.
type builtImages struct {
	mu     sync.RWMutex
	byName map[string]Built
}

func (h *Host) loadBuilt(repos []cas.Repo) error {
	h.built.byName = map[string]Built{}
	for _, repo := range repos {
		if !strings.HasPrefix(repo.Name, builtRepos) {
			continue
		}
		var b Built
		err := json.Unmarshal(repo.State, &b)
		if err == nil {
			err = checkFormat("the image "+b.Name, b.Format)
		}
		if err != nil {
			return fmt.Errorf("loading %s: %w", repo.Name, err)
		}
		h.built.byName[b.Name] = b
	}
	return nil
}

// ListBuilt returns the built images, by name.
func (h *Host) ListBuilt() []Built {
	h.built.mu.RLock()
	defer h.built.mu.RUnlock()
	return slices.SortedFunc(maps.Values(h.built.byName), func(a, b Built) int { return strings.Compare(a.Name, b.Name) })
}

// FindBuilt describes a built image, which may be gone by the next call.
func (h *Host) FindBuilt(name string) (Built, bool) {
	return h.HoldBuilt(name, func(cas.Root) {})
}

// HoldBuilt is FindBuilt, after handing the image's trees to pin.
func (h *Host) HoldBuilt(name string, pin func(cas.Root)) (Built, bool) {
	h.built.mu.RLock()
	defer h.built.mu.RUnlock()
	b, found := h.built.byName[BuiltName(name)]
	if found {
		for _, root := range b.trees() {
			pin(root)
		}
	}
	return b, found
}

// SaveBuilt durably stores an image, with the memory of running if that has any.
// It replaces the image of that name, unless mayReplace refuses.
func (h *Host) SaveBuilt(b Built, running *Commit, mayReplace func(old Built) error) (_ Built, err error) {
	b.Format, b.Made = format, time.Now()
	if running != nil && !running.DiskOnly() {
		b.Running = &running.snapshot
	}
	if b.Size, err = h.sizeOf(b); err != nil {
		return b, err
	}
	old, err := h.replaceBuilt(b, mayReplace)
	if err == nil && old.Digest() != b.Digest() {
		h.machines.DropTemplates(b.Name)
		h.noteGarbage()
	}
	return b, err
}

func (h *Host) replaceBuilt(b Built, mayReplace func(Built) error) (old Built, err error) {
	state, err := json.Marshal(b)
	if err != nil {
		return old, err
	}
	h.built.mu.Lock()
	defer h.built.mu.Unlock()
	old, replaces := h.built.byName[b.Name]
	if replaces {
		if err := mayReplace(old); err != nil {
			return old, err
		}
	}
	tx := h.Store.Begin()
	defer tx.Close()
	tx.SetState(builtRepos+b.Name, state, b.trees())
	if err := tx.Commit(); err != nil {
		return old, err
	}
	h.built.byName[b.Name] = b
	return old, nil
}

func (h *Host) sizeOf(b Built) (size int64, err error) {
	roots := []cas.Root{b.Disk}
	if b.Running != nil {
		roots = []cas.Root{b.Running.Trees[DiskTree], b.Running.Trees[MemoryTree]}
	}
	for _, root := range roots {
		for extent, err := range h.Store.Diff(cas.Empty(root.Size), root) {
			if err != nil {
				return 0, err
			}
			size += extent.Length
		}
	}
	return size, nil
}

// RemoveBuilt forgets a built image, and returns what it was.
func (h *Host) RemoveBuilt(name string) (Built, error) {
	name = BuiltName(name)
	defer h.machines.DropTemplates(name)
	h.built.mu.Lock()
	defer h.built.mu.Unlock()
	b, found := h.built.byName[name]
	if !found {
		return b, fs.Errorf(syscall.ENOENT, "there is no built image %.200q", name)
	}
	tx := h.Store.Begin()
	defer tx.Close()
	tx.DeleteRepo(builtRepos + name)
	if err := tx.Commit(); err != nil {
		return b, err
	}
	delete(h.built.byName, name)
	h.noteGarbage()
	return b, nil
}
