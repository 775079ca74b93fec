package checkup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"harness/mountd/internal/core/backend"
	"harness/vmm"
)

const (
	guestImage  = "busybox"
	guestMemory = 512 << 20
	memoryData  = 32 << 20
	diskData    = 1 << 20
	rounds      = 3
	smallChange = "date >>/dates"
	// rest lets the daemon start its next standby, as it would between a user's commands.
	rest = 200 * time.Millisecond
)

// A proof is one back end's run. Each of its methods that returns an error is a step.
type proof struct {
	root, box, copy folder
	name            string // the back end's
	memory, disk    []byte // what the guest is given; no memory if commits hold none

	boots, commits, checkouts, forks samples
}

func (c *checkup) prove(ctx context.Context, d *daemon, b vmm.Backend) {
	platform, root := b.Platform(), folder(d.mount)
	p := &proof{root: root, box: folder(root.path(platform.VMM)), copy: folder(root.path(platform.VMM + "-fork")), name: platform.VMM, disk: random(diskData)}
	kept := fmt.Sprintf("%d MiB of disk", diskData>>20)
	if !platform.DiskOnly() {
		p.memory = random(memoryData)
		kept = fmt.Sprintf("%d MiB of memory and %s", memoryData>>20, kept)
	}
	c.emulated = c.emulated || platform.Accel == vmm.Emulated
	title := backend.Title(b)
	for _, step := range []struct {
		name string
		run  func() error
	}{{"boot", p.boot}, {"writing data", p.fill}, {"commit", p.commit}, {"checkout", p.checkout}, {"fork", p.fork}, {"rm", p.remove}} {
		if !c.step(ctx, title, step.name, func(ctx context.Context) error { return d.guard(ctx, step.run) }) {
			return
		}
	}
	c.line(title, fmt.Sprintf("%s boots, commits, checks out and forks; %s came back byte for byte", platform.Version, kept))

	var stock backend.StockTimes
	c.step(ctx, title, "its own snapshots", func(ctx context.Context) (err error) {
		stock, err = c.Chooser.TimeStock(ctx, b, d.home, backend.Workload{Memory: guestMemory, Rounds: rounds, Change: smallChange,
			Fill: fmt.Sprintf("head -c %d /dev/urandom >/dev/shm/data", memoryData)})
		return err
	})
	c.rows = append(c.rows, row{title, "boot", p.boots, stock.Boot}, row{title, "commit", p.commits, stock.Snapshot},
		row{title, "checkout", p.checkouts, stock.Restore}, row{title, "fork", p.forks, stock.Restore})
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return data
}

// timeStart times a command of ctl, and then a first command in the guest that it starts.
func timeStart(times *samples, at, guest folder, line string) error {
	time.Sleep(rest)
	return times.add(func() error {
		if err := at.ctl("%s", line); err != nil {
			return err
		}
		return guest.exec("true")
	})
}

func (p *proof) boot() error {
	return timeStart(&p.boots, p.root, p.box, fmt.Sprintf("create %s backend=%[1]s image=%s memory=%d disk=256M", p.name, guestImage, guestMemory))
}

func (p *proof) fill() error {
	if p.memory != nil {
		if _, err := p.box.run("cat >/dev/shm/data; sleep 86400 >/dev/null 2>&1 & echo $! >/dev/shm/pid", p.memory); err != nil {
			return err
		}
	}
	return os.WriteFile(p.box.path("fs/data"), p.disk, 0o600)
}

func (p *proof) commit() error {
	if err := p.box.ctl("commit"); err != nil {
		return err
	}
	for round := range rounds {
		if err := p.box.exec(smallChange); err != nil {
			return err
		}
		if err := p.commits.add(func() error { return p.box.ctl("commit") }); err != nil {
			return err
		}
		if err := p.box.ctl("branch round%d", round); err != nil {
			return err
		}
	}
	return nil
}

func (p *proof) checkout() error {
	for round := range rounds {
		if err := timeStart(&p.checkouts, p.box, p.box, fmt.Sprint("checkout round", round)); err != nil {
			return err
		}
	}
	if err := p.spoil(p.box); err != nil {
		return err
	}
	if err := p.box.ctl("checkout main"); err != nil {
		return err
	}
	return p.verify(p.box)
}

func (p *proof) fork() error {
	for round := range rounds {
		if round > 0 {
			if err := p.root.ctl("rm %s-fork", p.name); err != nil {
				return err
			}
		}
		if err := timeStart(&p.forks, p.box, p.copy, fmt.Sprintf("fork %s-fork", p.name)); err != nil {
			return err
		}
	}
	if err := p.verify(p.copy); err != nil {
		return err
	}
	if err := p.spoil(p.copy); err != nil {
		return err
	}
	if err := p.verify(p.box); err != nil {
		return fmt.Errorf("after its fork was changed: %w", err)
	}
	return nil
}

func (p *proof) remove() error {
	return errors.Join(p.root.ctl("rm %s-fork", p.name), p.root.ctl("rm %s", p.name))
}

// spoil overwrites the data where it lies, and ends the process.
func (p *proof) spoil(box folder) error {
	const zero = "dd if=/dev/zero of=%s bs=1M count=%d conv=notrunc,fsync status=none\n"
	script := "set -e\n" + fmt.Sprintf(zero, "/data", diskData>>20)
	if p.memory != nil {
		script += fmt.Sprintf(zero, "/dev/shm/data", memoryData>>20) + "kill $(cat /dev/shm/pid)"
	}
	return box.exec(script)
}

// verify compares what the guest holds with what it was given.
func (p *proof) verify(box folder) error {
	if p.memory != nil {
		// Without the guest's cache, the file below is read from its disk. gVisor has no such cache.
		got, err := box.run("kill -0 $(cat /dev/shm/pid); dmesg | grep -q gVisor || echo 1 >/proc/sys/vm/drop_caches; cat /dev/shm/data", nil)
		if err != nil {
			return err
		}
		if err := compare("the guest's memory", got, p.memory); err != nil {
			return err
		}
	}
	got, err := os.ReadFile(box.path("fs/data"))
	if err != nil {
		return err
	}
	return compare("the guest's disk", got, p.disk)
}
