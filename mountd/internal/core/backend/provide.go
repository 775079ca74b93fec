package backend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/vmm"
)

const (
	// provideLimit is how long a new sandbox waits for a download that trickles.
	provideLimit = 2 * time.Minute
	// failedDownloadLasts is how long new sandboxes go without after a failure.
	failedDownloadLasts = 24 * time.Hour
)

// Provide is Install for a sandbox that is about to be made on that back end; "" is
// any. It says nothing unless it downloads, and does not soon repeat a failure.
func (c *Chooser) Provide(ctx context.Context, name string) {
	wanted, _ := kindsNamed(name) // Backend refuses a wrong name
	if len(wanted) == 0 {
		return
	}
	best := wanted[0]
	d := best.driver()
	if d.Release == nil || c.configured(d) != "" || !c.mayDownload(d) {
		return
	}
	c.providing.Lock()
	defer c.providing.Unlock()
	if !c.worthDownloading(ctx, best) {
		return
	}
	progress := cmp.Or(c.opts.Cache.Progress, io.Discard)
	limited, cancel := context.WithTimeoutCause(ctx, provideLimit, fs.Errorf(syscall.ETIMEDOUT, "the download took over %v", provideLimit))
	defer cancel()
	err := c.announcedDownload(limited, best, progress)
	if err == nil || ctx.Err() != nil {
		return
	}
	fmt.Fprintf(progress, "going on without %v: %v\n", best, err)
	if err := remember(c.failedDownloadPath(d), verdict{Failure: err.Error(), Until: time.Now().Add(failedDownloadLasts)}); err != nil {
		c.opts.Log.Warn("the failed download can't be remembered", "error", err)
	}
}

func (c *Chooser) worthDownloading(ctx context.Context, k kind) bool {
	if k.accel == vmm.KVM && c.host.openKVM() != nil || k.driver().MountsDisk && !c.host.mayMount() {
		return false
	}
	if _, err := c.find(ctx, k); err == nil {
		return false
	}
	if _, failed := recall(c.failedDownloadPath(k.driver())); failed {
		return false
	}
	return (k.accel != vmm.KVM || c.host.assistsVirtualization()) && c.kvmFailure(ctx, k) == "" && ctx.Err() == nil
}

// failedDownloadPath is named after what was asked for and where, so that a new mirror is tried at once.
func (c *Chooser) failedDownloadPath(d vmm.Driver) string {
	key := sha256.Sum256([]byte(d.Release.Version + " " + c.opts.Settings[d.Release.Setting]))
	return filepath.Join(c.opts.Home, "vmm", fmt.Sprintf("failed-%s-%x.json", d.Name, key[:6]))
}
