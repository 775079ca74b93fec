package sandbox_test

import (
	"slices"
	"testing"
	"time"

	"harness/mountd/internal/core/coretest"
	"harness/vmm/inprocess"
)

func TestTheSpare(t *testing.T) {
	inWorld(t, coretest.Options{Spare: true}, func(t *testing.T, w world) {
		spare := func() *inprocess.Machine {
			t.Helper()
			time.Sleep(time.Second)
			w.hasMachines(len(w.Host.List()) + 1)
			return w.VMM.Machines()[len(w.Host.List())]
		}
		w.write(w.Create("a"), "private")
		kept := spare()
		b := w.Create("b")
		if w.Machine(b) != kept {
			t.Error("the create did not take the spare")
		}
		w.Run(b, "[ ! -e /word ] && [ ! -e /dev/shm/word ]")
		w.write(b, "b")

		spare().Crash()
		w.write(w.Create("c"), "c")

		spare()
		w.PullPlug()
		w.holds(w.Get("b"), "lost", "b")
		w.holds(w.Get("c"), "lost", "c")
		w.Create("d") // closing the host ends a spare, too
		spare()
	})
}

func TestTheStandby(t *testing.T) {
	inWorld(t, coretest.Options{Spare: true, Staging: true}, func(t *testing.T, w world) {
		s := w.Create("a")
		standby := func() *inprocess.Machine {
			t.Helper()
			time.Sleep(time.Second)
			w.hasMachines(3) // with the spare
			i := slices.IndexFunc(w.VMM.Machines(), func(m *inprocess.Machine) bool { return m.Hostname() == "" })
			return w.VMM.Machines()[i]
		}
		commits := map[string]string{}
		for _, word := range []string{"one", "two"} {
			w.write(s, word)
			commits[word] = w.commit(s).ID.String()
		}
		goTo := func(word string) {
			t.Helper()
			w.Must(w.checkout(s, commits[word]))
			w.holds(s, word, word)
		}
		goTo("one")
		kept := standby()
		goTo("two")
		if w.Machine(s) != kept {
			t.Error("the checkout did not take the standby")
		}

		w.write(s, "three")
		kept = standby()
		w.Must(w.fork(s, "b", ""))
		if w.Machine(w.Get("b")) != kept {
			t.Error("the fork did not take the standby")
		}
		w.holds(w.Get("b"), "three", "three")
		w.Must(w.Get("b").Remove(t.Context()))

		// One that has died, or that fails, is not missed.
		standby().Crash()
		goTo("one")
		standby()
		w.VMM.Fail(inprocess.Restore, errInjected)
		goTo("two")

		// One that was taken for nothing is ended, and the last ends with its machine.
		standby()
		w.VMM.Fail(inprocess.Capture, errInjected)
		w.fails(w.checkout(s, commits["one"]), errInjected)
		w.hasMachines(2)
		goTo("one")
		standby()
		w.Must(s.Pause(t.Context()))
		w.hasMachines(1)
	})
}
