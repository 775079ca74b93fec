package sandbox_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/job"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

var stressSeeds = flag.Int("stress.seeds", 2, "how many seeds TestManyClientsAtOnce runs")

// A client owns a sandbox, and knows what that must hold. It also meddles with
// the others', in ways that must not change what they hold.
type client struct {
	world
	random  *rand.Rand
	all     []*client
	own     *sandbox.Sandbox
	crashes bool // its machine does, so that it may lose its memory

	word    string
	commits []wordAt
}

type wordAt struct{ ref, word string }

// There is memory for fewer sandboxes than there are clients.
func TestManyClientsAtOnce(t *testing.T) {
	const clients, rounds, limit = 4, 25, 3 * small
	for seed := range uint64(*stressSeeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			options := withMemory(limit)
			options.Staging = seed%2 == 0
			inWorld(t, options, func(t *testing.T, w world) {
				w.VMM.SetCaptures(inprocess.Captures{Stale: seed%2 == 1, LinkLost: seed%4 > 0})
				all := make([]*client, clients)
				for i := range all {
					c := &client{world: w, random: rand.New(rand.NewPCG(seed, uint64(i))), all: all, crashes: i == 0}
					c.own = w.Create(fmt.Sprint("client", i))
					w.write(c.own, "first")
					c.word, c.commits = "first", []wordAt{{w.commit(c.own).ID.String(), "first"}}
					w.Must(c.own.Pause(t.Context()))
					all[i] = c
				}
				var working sync.WaitGroup
				for _, c := range all {
					working.Go(func() {
						for round := 0; round < rounds && !t.Failed(); round++ {
							if err := errors.Join(c.work(round), c.meddle()); err != nil {
								t.Errorf("%s, in round %d: %v", c.own.Name(), round, err)
							}
						}
					})
				}
				working.Wait()
				if peak := w.VMM.PeakMemory(); peak > limit {
					t.Errorf("machines had %d bytes at once, over the limit of %d", peak, limit)
				}

				w.Must(errOf(w.Host.GC()))
				w.Limits.Memory = 0
				w.Restart()
				w.Must(w.Host.Check())
				for _, c := range all {
					c.own = w.Get(c.own.Name())
					w.Must(c.verify())
				}
				for _, s := range w.Host.List() {
					w.Must(s.Remove(t.Context()))
				}
				w.hasMachines(0)
			})
		})
	}
}

func (c *client) work(round int) error {
	ctx := c.t.Context()
	switch c.random.IntN(5) {
	case 0:
		c.word = fmt.Sprint(c.own.Name(), "-", round)
		return errOf(c.exec("printf %s " + c.word + " | tee /dev/shm/word /word; sync"))
	case 1:
		return c.persist(func() error {
			commit, err := c.own.Commit(ctx, sandbox.CommitOptions{})
			if err == nil {
				c.commits = append(c.commits, wordAt{commit.ID.String(), c.word})
			}
			return err
		})
	case 2:
		to, options := c.commits[c.random.IntN(len(c.commits))], sandbox.CheckoutOptions{Force: c.random.IntN(2) == 0}
		c.word = to.word
		return c.persist(func() error { return c.own.Checkout(ctx, to.ref, options) })
	case 3:
		for _, m := range c.VMM.Machines() {
			if c.crashes && m.Hostname() == c.own.Name() {
				m.Crash()
			}
		}
	}
	return c.verify()
}

func (c *client) verify() error {
	got, err := c.exec("cat /dev/shm/word 2>/dev/null; printf %s ' '; cat /word")
	if memory, disk, _ := strings.Cut(got, " "); err == nil && (disk != c.word || memory != c.word && (memory != "" || !c.crashes)) {
		return fmt.Errorf("memory holds %q and the disk %q, want %q", memory, disk, c.word)
	}
	return err
}

func (c *client) meddle() (err error) {
	ctx, other := c.t.Context(), c.all[c.random.IntN(len(c.all))]
	switch c.random.IntN(7) {
	case 0:
		err = other.own.Pause(ctx)
	case 1:
		err = other.own.Resume(ctx)
	case 2:
		err = errOf(other.own.Commit(ctx, sandbox.CommitOptions{}))
	case 3:
		var release func()
		if _, release, err = other.own.PeekDisk(ctx); err == nil {
			release()
		}
	case 4:
		err = c.fork(other.own, "shared", []string{"", "HEAD"}[c.random.IntN(2)])
	case 5:
		err = c.removeShared()
	case 6:
		err = errOf(c.Host.GC())
	}
	if other.crashes && !errors.Is(err, sandbox.ErrTransition) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EEXIST) {
		return nil
	}
	return err
}

func (c *client) removeShared() error {
	s, err := c.Host.Get("shared")
	if err == nil {
		err = s.Remove(c.t.Context())
	}
	if errors.Is(err, syscall.ENOENT) {
		return nil // another client was first
	}
	return err
}

// persist repeats a call while it is refused for now, and makes room for it.
func (c *client) persist(call func() error) (err error) {
	for range 100 {
		err = call()
		if retry, ok := errors.AsType[sandbox.RetryError](err); ok {
			time.Sleep(retry.After)
		} else if errors.Is(err, syscall.EDQUOT) {
			_ = c.all[c.random.IntN(len(c.all))].own.Pause(c.t.Context())
		} else {
			break
		}
	}
	return err
}

// exec sees a job through, though others pause its sandbox.
func (c *client) exec(script string) (output string, err error) {
	ctx := c.t.Context()
	var j *job.Job
	err = c.persist(func() (err error) {
		if j, err = c.own.Run(map[job.Input][]byte{job.Cmd: []byte(script)}, job.Options{}, nil); err != nil {
			return err
		}
		for {
			brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
			status, _ := j.Wait(brief)
			cancel()
			switch {
			case status.Phase == job.Failed: // it was refused, and this tells why
				return cmp.Or(c.own.Resume(ctx), error(syscall.EDQUOT))
			case status.Ended():
				return nil
			}
			if err := c.persist(func() error { return c.own.Resume(ctx) }); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return "", err
	}
	return coretest.Await(ctx, j)
}
