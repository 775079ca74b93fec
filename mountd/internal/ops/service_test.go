package ops_test

import (
	"strings"
	"testing"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

func TestACommandThatBootsATemplateWaitsForItsServer(t *testing.T) {
	s := newSite(t)
	s.builds(wire.Build{Name: "web", Start: "sleep 0.3; [ ! -e /broken ] && echo up >/dev/shm/up", Ready: "cat /dev/shm/up"}, twoSteps, "RR")
	box, err := s.create("box", "web")
	s.Must(err)
	on := ops.At(box)
	s.Must(box.Stop(s.ctx))
	_, err = box.Commit(s.ctx, sandbox.CommitOptions{})
	s.Must(err)
	for _, c := range []struct {
		request ops.Request
		in      string
	}{
		{ops.Start{On: on}, "box"},
		{ops.Checkout{On: on, Checkout: wire.Checkout{Target: "HEAD"}}, "box"},
		{ops.MakeBranch{On: on, NewBranch: wire.NewBranch{Name: "main", Ref: "HEAD", Force: true}}, "box"},
		{ops.Fork{On: on, Fork: wire.Fork{Name: "twin", Ref: "HEAD"}}, "twin"},
	} {
		s.ask(c.request)
		booted, err := s.Host.Get(c.in)
		s.Must(err)
		if got := s.Run(booted, "cat /dev/shm/up"); got != "up\n" {
			t.Errorf("after %T it printed %q", c.request, got)
		}
	}
	s.Run(box, "touch /broken")
	s.Must(box.Stop(s.ctx))
	started, err := ops.Ask(s.ctx, s.Ops.As(s.who), ops.Start{On: on})
	if err != nil || !strings.Contains(strings.Join(started.Notes, ""), "the server is not ready: the start command ended") {
		t.Errorf("a broken server gave %q, %v", started.Notes, err)
	}
}
