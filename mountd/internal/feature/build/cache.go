package build

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"harness/cas"
	"harness/mountd/internal/core/sandbox"
)

// stepLife is how long an unused step that is part of no image is kept.
const stepLife = 7 * 24 * time.Hour

// A stepCache has the disk that each step left, under a key of all that went into it.
type stepCache struct {
	host *sandbox.Host

	mu    sync.Mutex
	byKey map[string]cachedStep
}

type cachedStep struct {
	Disk cas.Root  `json:"disk"`
	Used time.Time `json:"used"` // only the first use is stored
}

func openSteps(host *sandbox.Host) (*stepCache, error) {
	c := &stepCache{host: host, byKey: map[string]cachedStep{}}
	repos, err := host.Store.Repos()
	for _, repo := range repos {
		if key, isStep := strings.CutPrefix(repo.Name, sandbox.StepRepos); isStep {
			var step cachedStep
			_ = json.Unmarshal(repo.State, &step) // one that cannot be read is run again
			c.byKey[key] = step
		}
	}
	return c, err
}

func keyOf(parts ...any) string {
	text, _ := json.Marshal(parts) // plain values always encode
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// find hands the step's disk to pin.
func (c *stepCache) find(key string, pin func(cas.Root)) (cas.Root, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	disk := c.byKey[key].Disk
	if disk.Size == 0 {
		return disk, false
	}
	pin(disk)
	c.byKey[key] = cachedStep{disk, time.Now()}
	return disk, true
}

func (c *stepCache) add(key string, disk cas.Root) error {
	step := cachedStep{disk, time.Now()}
	state, err := json.Marshal(step)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	tx := c.host.Store.Begin()
	defer tx.Close()
	tx.SetState(sandbox.StepRepos+key, state, []cas.Root{disk})
	if err := tx.Commit(); err != nil {
		return err
	}
	c.byKey[key] = step
	return nil
}

// drop forgets the unwanted steps, except those that are part of an image.
func (c *stepCache) drop(unwanted func(key string, used time.Time) bool) error {
	needed := map[string]bool{}
	for _, built := range c.host.ListBuilt() {
		for _, key := range built.Steps {
			needed[key] = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	tx := c.host.Store.Begin()
	defer tx.Close()
	var dropped []string
	for key, step := range c.byKey {
		if !needed[key] && unwanted(key, step.Used) {
			tx.DeleteRepo(sandbox.StepRepos + key)
			dropped = append(dropped, key)
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	for _, key := range dropped {
		delete(c.byKey, key)
	}
	return nil
}

func (c *stepCache) expire() error {
	return c.drop(func(_ string, used time.Time) bool { return time.Since(used) > stepLife })
}
