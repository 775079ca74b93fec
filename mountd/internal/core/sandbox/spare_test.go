package sandbox_test

import (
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
