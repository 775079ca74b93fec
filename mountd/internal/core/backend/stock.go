package backend

import (
	"context"
	"fmt"
	"time"

	"harness/guest"
	"harness/vmm"
)

// A Workload is what a stock VMM is timed with.
type Workload struct {
	Memory int64
	Fill   string // a script that runs once
	Change string // one that runs before each snapshot
	Rounds int
}

// StockTimes are those of a VMM's own full snapshots. A boot and a restore last
// until a command has exited.
type StockTimes struct{ Boot, Snapshot, Restore []time.Duration }

// TimeStock runs a BusyBox guest on a back end's VMM the usual way, with its files under dir.
func (c *Chooser) TimeStock(ctx context.Context, b vmm.Backend, dir string, load Workload) (StockTimes, error) {
	// Under emulation, init gives up on a boot in which a busy host has spoilt the kernel's timer.
	const emulatedTries = 4
	for try := 1; ; try++ {
		times, err := c.timeStockOnce(ctx, b, dir, load)
		if err == nil || times.Boot != nil || b.Platform().Accel != vmm.Emulated || try == emulatedTries || ctx.Err() != nil {
			return times, err
		}
	}
}

func (c *Chooser) timeStockOnce(ctx context.Context, b vmm.Backend, dir string, load Workload) (times StockTimes, err error) {
	stocker, ok := b.(vmm.Stocker)
	if !ok {
		return times, nil
	}
	s, err := newSpecimen(ctx, c.opts.Cache, dir, load.Memory)
	if err != nil {
		return times, err
	}
	defer s.remove()
	stock, client, err := startTimed(ctx, &times.Boot, func() (vmm.Stock, error) { return stocker.BootStock(ctx, s.spec, s.kernel) })
	if err != nil {
		return times, fmt.Errorf("booting: %w", err)
	}
	err = whileAlive(ctx, stock, func(ctx context.Context) error { return times.takeSnapshots(ctx, stock, client, load) })
	_ = client.Close()
	stock.Kill()
	if err != nil {
		return times, fmt.Errorf("taking a snapshot: %w", err)
	}
	for range load.Rounds {
		restored, client, err := startTimed(ctx, &times.Restore, func() (vmm.Stock, error) { return stock.Restore(ctx) })
		if err != nil {
			return times, fmt.Errorf("restoring: %w", err)
		}
		_ = client.Close()
		restored.Kill()
	}
	return times, nil
}

// startTimed starts a VMM, runs a command, and adds the time of both to samples.
func startTimed(ctx context.Context, samples *[]time.Duration, start func() (vmm.Stock, error)) (vmm.Stock, *guest.Client, error) {
	began := time.Now()
	stock, err := start()
	if err != nil {
		return nil, nil, err
	}
	var client *guest.Client
	err = whileAlive(ctx, stock, func(ctx context.Context) (err error) {
		if client, err = wake(ctx, stock.Dial); err != nil {
			return err
		}
		return shell(ctx, client, "true")
	})
	if err != nil {
		if client != nil {
			_ = client.Close()
		}
		stock.Kill()
		return nil, nil, err
	}
	*samples = append(*samples, time.Since(began))
	return stock, client, nil
}

func (t *StockTimes) takeSnapshots(ctx context.Context, stock vmm.Stock, client *guest.Client, load Workload) error {
	if err := shell(ctx, client, load.Fill); err != nil {
		return err
	}
	for range load.Rounds {
		if err := shell(ctx, client, load.Change); err != nil {
			return err
		}
		client.Suspend()
		began := time.Now()
		if err := stock.Snapshot(ctx); err != nil {
			return err
		}
		t.Snapshot = append(t.Snapshot, time.Since(began))
		if err := client.Continue(ctx, stock.Dial); err != nil {
			return err
		}
	}
	return nil
}
