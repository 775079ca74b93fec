package ops_test

import (
	"syscall"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
)

func TestMeasuringIsNoUse(t *testing.T) {
	env := opstest.New(t, ops.Limits{})
	u := as(t, env, ops.Owner())
	for _, name := range []string{"paused", "running", "stopped"} {
		env.Create(name)
	}
	ask(u, ops.Pause{On: on("paused")})
	ask(u, ops.Stop{On: on("stopped")})
	before := ask(u, ops.Sandboxes{})
	if all := ask(u, ops.Top{}); len(all) != len(before) {
		t.Errorf("top gives %+v", all)
	}
	for i, box := range ask(u, ops.Sandboxes{}) {
		if box.State != box.Name || !box.LastUsedAt.Equal(before[i].LastUsedAt) {
			t.Errorf("%+v has become %+v", before[i], box)
		}
	}
	limited := as(t, env, named("paused"))
	limited.gets(syscall.EPERM, ops.Stats{On: on("running")})
	if all := ask(limited, ops.Top{}); len(all) != 1 || all[0].Name != "paused" {
		t.Errorf("a token for one sandbox measures %+v", all)
	}
}
