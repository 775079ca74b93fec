package api

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
	"harness/vmm/inprocess"
)

// crowd has calls wait behind a step of a machine until all of them have come,
// and checks how many get each status.
func (b bubble) crowd(v visitor, step inprocess.Step, lines []string, want map[int]int) {
	b.t.Helper()
	trap := b.env.VMM.Hold(step)
	var answers []func() answer
	for _, line := range lines {
		answers = append(answers, v.begin(b.t.Context(), line))
	}
	<-trap.Reached()
	trap.Release(nil)
	got := map[int]int{}
	for _, await := range answers {
		got[await().status]++
	}
	if !maps.Equal(got, want) {
		b.t.Errorf("%s: the statuses are %v, want %v", lines[len(lines)-1], got, want)
	}
}

// numbered repeats a call, with another number in place of each #.
func numbered(count int, line string) (lines []string) {
	for i := range count {
		lines = append(lines, strings.ReplaceAll(line, "#", fmt.Sprint(i)))
	}
	return lines
}

// A sandbox begins with one commit and one branch, and guests may bring each to three.
func TestAGuestsHistoryQuotaHoldsForCallsAtOnce(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		guest := b.guest(t, "a")
		b.crowd(guest, inprocess.Capture, append([]string{"POST /sandboxes/self/pause"}, numbered(6, `POST /sandboxes/self/branches {"name":"b#"}`)...),
			map[int]int{200: 1, 201: 2, 429: 4})
		b.crowd(guest, inprocess.Capture, numbered(6, "POST /sandboxes/self/snapshots"), map[int]int{201: 2, 429: 4})
		if commits := get[[]wire.Snapshot](b.admin, "/sandboxes/a/snapshots"); len(commits) != 3 {
			t.Errorf("there are %d commits", len(commits))
		}
		b.admin.gets(201, "POST /sandboxes/a/snapshots")
		b.admin.gets(201, `POST /sandboxes/a/branches {"name":"more"}`)

		// A checkout of another sandbox's commit brings that in, and saves what it leaves.
		b.create("b")
		guest = b.guest(t, "b")
		guest.gets(201, `POST /sandboxes/self/forks {"name":"twin"}`)
		b.crowd(guest, inprocess.Capture, numbered(4, "POST /sandboxes/self/ctl checkout twin@HEAD"), map[int]int{200: 1, 429: 3})
	})
}

func TestAGuestsJobQuotaHoldsForCallsAtOnce(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a")
		for _, line := range numbered(62, execIn("a", "sleep 1000")) {
			defer b.admin.begin(t.Context(), line)()
		}
		b.admin.gets(200, "POST /sandboxes/a/pause")
		b.crowd(b.guest(t, "a"), inprocess.Restore, numbered(6, execIn("self", "sleep 1")), map[int]int{200: 2, 429: 4})
		b.guest(t, "a").gets(200, execIn("self", "true"))
	})
}

func TestOnlyWhatAGuestGotCountsAgainstIt(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.create("a", "other")
		guest := b.guest(t, "a")
		b.admin.gets(201, `POST /sandboxes/a/forks {"name":"users"}`)
		b.guest(t, "other").gets(201, `POST /sandboxes/self/forks {"name":"others"}`)
		for _, line := range []string{"POST /sandboxes/self/forks", "POST /sandboxes/self/snapshots"} {
			b.env.VMM.Fail(inprocess.Capture, errors.New("injected"))
			guest.gets(500, line, "injected")
		}
		b.crowd(guest, inprocess.Restore, numbered(5, `POST /sandboxes/self/forks {"name":"f#"}`), map[int]int{201: 2, 429: 3})
		guest.gets(200, "DELETE /sandboxes/f0")
		guest.gets(201, `POST /sandboxes/f1/forks {"name":"f2"}`)
		guest.gets(429, "POST /sandboxes/f1/forks", "limits.guest_forks")
		guest.gets(201, "POST /sandboxes/self/snapshots")
		guest.gets(201, "POST /sandboxes/self/snapshots")
	})
}

func TestTheHostsLimitsHoldForCallsAtOnce(t *testing.T) {
	const memory = 3 * 128 << 20
	for name, limits := range map[string]sandbox.Limits{"memory": {Memory: memory}, "sandboxes": {Sandboxes: 3}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, limits, func(t *testing.T, b bubble) {
				b.create("a")
				lines := append(numbered(3, smallest("c#")), numbered(3, `POST /sandboxes/a/forks {"name":"f#"}`)...)
				lines[1], lines[3] = lines[3], lines[1]
				b.crowd(b.admin, inprocess.Restore, lines, map[int]int{201: 2, 429: 4})
				b.admin.lists("a", "c0", "f0")
				b.guest(t, "a").gets(429, "POST /sandboxes/self/forks", "limits."+name)
				if peak := b.env.VMM.PeakMemory(); peak != memory {
					t.Errorf("the machines had %d bytes at once", peak)
				}
			})
		})
	}
}

func TestCallsAtOnceForOneNameMakeOneSandbox(t *testing.T) {
	inBubble(t, sandbox.Limits{}, func(t *testing.T, b bubble) {
		b.crowd(b.admin, inprocess.Restore, numbered(4, smallest("a")), map[int]int{201: 1, 409: 3})
		b.crowd(b.guest(t, "a"), inprocess.Restore, numbered(4, `POST /sandboxes/self/forks {"name":"b"}`), map[int]int{201: 1, 409: 3})
		b.crowd(b.admin, inprocess.Restore, numbered(4, `POST /open {"key":"k","create":{"image":"busybox","memory":"128M","disk":"16M"}}`), map[int]int{200: 4})
		b.hasMachines(3)
	})
}
