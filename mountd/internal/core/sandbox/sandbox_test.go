package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"harness/cas"
)

func TestTicketsComeInOrderThoughSomeGiveUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var q ticketLock
	var clients sync.WaitGroup
	var ran []int
	first, patient := q.take(), 0
	for i := range 200 {
		ticket, ctx := q.take(), ended
		if random.IntN(2) == 0 {
			ctx = t.Context()
			patient++
		}
		clients.Go(func() {
			if ticket.lock(ctx) == nil {
				ran = append(ran, i)
				ticket.unlock()
			}
		})
	}
	first.unlock()
	clients.Wait()
	if !slices.IsSorted(ran) || len(ran) < patient {
		t.Errorf("of %d patient clients, these ran: %v", patient, ran)
	}
}

func TestBreaker(t *testing.T) {
	var b breaker
	now := time.Now()
	for range 10 {
		now = now.Add(breakerWindow)
		if b.note(now); b.check(now) != nil {
			t.Fatal("rare failures tripped it")
		}
	}
	b.note(now)
	if retry, ok := errors.AsType[RetryError](b.check(now.Add(10 * time.Second))); !ok || retry.After != 20*time.Second {
		t.Errorf("got %v", retry)
	}
	if err := b.check(now.Add(breakerRest)); err != nil {
		t.Errorf("after its rest: %v", err)
	}
}

func TestAutomaticCommitsExpireUnlessAdopted(t *testing.T) {
	c := change{refs: map[string]cas.Hash{"saved": {2}}, dropped: []cas.Hash{{3}}, record: record{Head: cas.Hash{1}}}
	for i := range byte(keptAutomatic + 5) {
		c.record.Automatic = append(c.record.Automatic, cas.Hash{i + 1})
	}
	c.expireAutomatic()
	if !slices.Equal(c.dropped, []cas.Hash{{3}, {4}, {5}}) || len(c.record.Automatic) != keptAutomatic {
		t.Errorf("dropped %v, and kept %d", c.dropped, len(c.record.Automatic))
	}
}

func TestParseRef(t *testing.T) {
	for text, want := range map[string]ref{
		"main": {base: "main"}, "head~": {base: head, back: 1}, "try3@feature/x~2~~3": {"try3", "feature/x", 6},
	} {
		if got, err := parseRef(text); got != want || err != nil {
			t.Errorf("%q is %+v, %v", text, got, err)
		}
	}
}

func FuzzRefsAndNames(f *testing.F) {
	for _, text := range []string{"box@feature/x~2", "@main", "a/../b", "x~-1", "x~99999999999999999999"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := parseRef(text)
		if err != nil && !errors.Is(err, syscall.EINVAL) || err == nil && r.back < 0 {
			t.Errorf("got %+v, %v", r, err)
		}
		// Any name must be a plain path, and mean itself in a ref.
		if checkBranchName(text) == nil && (!fs.ValidPath(text) || r != ref{base: text}) {
			t.Errorf("the branch %q reads as %+v", text, r)
		}
		if checkName("sandbox", text) == nil {
			if r, err := parseRef(fmt.Sprint(text, "@main")); err != nil || r.sandbox != text || !fs.ValidPath(text) {
				t.Errorf("the sandbox %q reads as %+v, %v", text, r, err)
			}
		}
	})
}

func TestAnIllegalTransitionIsRefused(t *testing.T) {
	s := &Sandbox{state: stopped, log: slog.New(slog.DiscardHandler)}
	s.naming.Store(&naming{name: "a"})
	if err := s.enter(paused, nil); !errors.Is(err, ErrTransition) || s.state != stopped {
		t.Errorf("got %v, and the state %s", err, s.state)
	}
}

func TestEveryStateHasARowAndLeadsToRemoval(t *testing.T) {
	for from := range transitions {
		reached := []state{from}
		for i := 0; i < len(reached); i++ {
			row, ok := transitions[reached[i]]
			if !ok {
				t.Fatalf("%s has no row", reached[i])
			}
			for _, next := range row.next {
				if !slices.Contains(reached, next) {
					reached = append(reached, next)
				}
			}
		}
		if !slices.Contains(reached, removed) {
			t.Errorf("a sandbox that is %s can never be removed", from)
		}
	}
}
