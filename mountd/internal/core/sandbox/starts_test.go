package sandbox_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/vmm/inprocess"
)

// Every restore is held until the test lets it go, so the counts do not depend on time.
func TestAStormOfForksStarvesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, each = 4, 10
		env := coretest.New(t, coretest.Options{Limits: sandbox.Limits{Starts: limit}})
		first, second, quiet := env.Create("first"), env.Create("second"), env.Create("quiet")
		env.Must(quiet.Pause(t.Context()))
		var traps []*inprocess.Trap
		for range 2*each + 1 {
			traps = append(traps, env.VMM.Hold(inprocess.Restore))
		}
		wantBegun := func(want int) {
			t.Helper()
			time.Sleep(time.Second)
			synctest.Wait()
			got := slices.IndexFunc(traps, func(trap *inprocess.Trap) bool {
				select {
				case <-trap.Reached():
					return false
				default:
					return true
				}
			})
			if got != want {
				t.Errorf("%d machines have begun to start, want %d", got, want)
			}
		}
		var work sync.WaitGroup
		var mu sync.Mutex
		made := map[*sandbox.Sandbox]int{}
		storm := func(s *sandbox.Sandbox) {
			for i := range each {
				work.Go(func() {
					if _, err := s.Fork(t.Context(), fmt.Sprint(s.Name(), i), sandbox.ForkOptions{}); err != nil {
						t.Error(err)
					}
					mu.Lock()
					defer mu.Unlock()
					made[s]++
				})
			}
		}
		released := map[int]bool{}
		release := func(numbers ...int) {
			for _, number := range numbers {
				if !released[number] {
					released[number] = true
					traps[number].Release(nil)
				}
			}
		}

		storm(first)
		wantBegun(limit)

		// Another sandbox wakes and runs a command while all of those hang, and so does their source.
		release(4)
		env.Run(quiet, "true")
		env.Run(first, "true")
		wantBegun(limit + 1)

		// A second storm gets one start at once, and then the places that the first gives up.
		storm(second)
		wantBegun(limit + 2)
		release(0, 1)
		wantBegun(limit + 3)
		release(5, 6)
		wantBegun(limit + 5)
		mu.Lock()
		if made[first] != 2 || made[second] != 2 {
			t.Errorf("the storms have made %d and %d forks, want 2 each", made[first], made[second])
		}
		mu.Unlock()

		for number := range traps {
			release(number)
		}
		work.Wait()
	})
}
