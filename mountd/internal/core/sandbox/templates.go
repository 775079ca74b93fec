package sandbox

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// keptTemplates is how many of the most recently used are kept. Forgetting one
// costs only a boot: sandboxes keep their own commits.
const keptTemplates = 8

// A templateSlot is locked while its template is built or handed out.
type templateSlot struct {
	mu sync.Mutex
	template
	used time.Time // by this daemon
}

func (h *Host) templateSlot(repo string) *templateSlot {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.templates[repo] == nil {
		h.templates[repo] = &templateSlot{}
	}
	return h.templates[repo]
}

func (h *Host) trimTemplates() {
	h.mu.Lock()
	slots := maps.Clone(h.templates)
	h.mu.Unlock()
	used := map[string]time.Time{}
	for repo, slot := range slots {
		slot.mu.Lock()
		if slot.Source != "" {
			used[repo] = slices.MaxFunc([]time.Time{slot.Built, slot.used}, time.Time.Compare)
		}
		slot.mu.Unlock()
	}
	newestFirst := slices.SortedFunc(maps.Keys(used), func(a, b string) int { return used[b].Compare(used[a]) })
	for _, repo := range newestFirst[min(keptTemplates, len(newestFirst)):] {
		h.forgetTemplate(repo)
	}
}

func (h *Host) forgetTemplate(repo string) {
	slot := h.templateSlot(repo)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	h.dismissSpare(spareOf(slot.Snapshot))
	slot.template = template{}
	tx := h.Store.Begin()
	defer tx.Close()
	tx.DeleteRepo(repo)
	if err := tx.Commit(); err != nil {
		h.Log.Warn("removing a template failed", "template", repo, "error", err)
	}
	h.noteGarbage()
}
