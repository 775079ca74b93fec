package machine

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"harness/mountd/internal/lazy"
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

func (p *Pool) templateSlot(repo string) *templateSlot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.templates[repo] == nil {
		p.templates[repo] = &templateSlot{}
	}
	return p.templates[repo]
}

func (p *Pool) trimTemplates() {
	p.mu.Lock()
	slots := maps.Clone(p.templates)
	p.mu.Unlock()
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
		p.forgetTemplate(repo)
	}
}

func (p *Pool) forgetTemplate(repo string) {
	slot := p.templateSlot(repo)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	p.dismissSpare(spareOf(slot.Snapshot))
	slot.template = template{}
	tx := p.config.Store.Begin()
	defer tx.Close()
	tx.DeleteRepo(repo)
	if err := tx.Commit(); err != nil {
		p.config.Log.Warn("removing a template failed", "template", repo, "error", err)
	}
	p.config.Garbage()
}

// DropTemplates lets go of the booted machines of an image.
func (p *Pool) DropTemplates(image string) {
	p.mu.Lock()
	repos := slices.Collect(maps.Keys(p.templates))
	p.mu.Unlock()
	for _, repo := range repos {
		if strings.HasPrefix(repo, templateRepos+templateKey(image)+"/") {
			p.forgetTemplate(repo)
		}
	}
}

// templateKey stands for an image, whose name may hold any character, in a repo's name.
func templateKey(image string) string {
	if plainName().MatchString(image) {
		return image
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(image)))
}

var plainName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Damaged drops the template that a repo of the store holds, if it holds one.
func (p *Pool) Damaged(repo string) {
	if strings.HasPrefix(repo, templateRepos) {
		p.forgetTemplate(repo)
	}
}
