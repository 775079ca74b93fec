package pid1

import (
	"slices"
	"testing"
)

func TestAJobStartsWhileTheStoresWaitForTheDisk(t *testing.T) {
	k, thawed := new(trustKeeper), make(chan error) // it has no stores, so a job that turned to them would panic
	defer close(thawed)
	k.used.Store(true)
	if k.await(func() error { return <-thawed }, after(0)) {
		t.Error("work on a frozen disk is said to have finished")
	}
	if env := k.prepare([]string{"A=b"}); !slices.Equal(env, []string{"A=b"}) {
		t.Errorf("the job has %q", env)
	}
}
