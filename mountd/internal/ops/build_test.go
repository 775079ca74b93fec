package ops_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// A site builds with simulated guests, which run programs and have no folders.
type site struct {
	*opstest.Env
	t   *testing.T
	ctx context.Context
	who ops.Caller
	// see, if set, hears of each event.
	see func(wire.BuildEvent)
}

func newSite(t *testing.T) site {
	return site{Env: opstest.New(t, ops.Limits{}), t: t, ctx: t.Context(), who: ops.Owner()}
}

// build returns a letter for each step: R if it ran, and c if it was cached.
func (s site) build(body wire.Build, dockerfile string) (steps string, err error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	s.Must(w.WriteHeader(&tar.Header{Name: "Dockerfile", Size: int64(len(dockerfile))}))
	_, err = io.WriteString(w, dockerfile)
	s.Must(errors.Join(err, w.Close()))
	keys := opstest.Small("").Keys
	delete(keys, "image")
	for name, values := range body.Keys {
		keys[name] = values
	}
	body.Keys = keys
	build, err := ops.Ask(s.ctx, s.Ops.As(s.who), ops.Build{Build: body})
	if err != nil {
		return "", err
	}
	_, err = build(&packed, func(event wire.BuildEvent) {
		if strings.HasPrefix(event.Step, "RUN") {
			steps += map[bool]string{false: "R", true: "c"}[event.Cached]
		}
		if s.see != nil {
			s.see(event)
		}
	})
	return steps, err
}

func (s site) builds(body wire.Build, dockerfile, want string) {
	s.t.Helper()
	if got, err := s.build(body, dockerfile); err != nil || got != want {
		s.t.Fatalf("the steps were %q, want %q: %v", got, want, err)
	}
}

func (s site) create(name, image string, keys ...string) (*sandbox.Sandbox, error) {
	body := wire.Create{Name: name, Image: image, Keys: wire.Keys{}}
	for i := 0; i < len(keys); i += 2 {
		body.Keys.Add(keys[i], keys[i+1])
	}
	if _, err := s.Ops.Do(s.ctx, s.who, ops.Create{Create: body}); err != nil {
		return nil, err
	}
	return s.Get(name), nil
}

func (s site) prints(name, image, script, want string, keys ...string) {
	s.t.Helper()
	box, err := s.create(name, image, keys...)
	s.Must(err)
	if got := s.Run(box, script); got != want {
		s.t.Fatalf("%s printed %q, want %q", name, got, want)
	}
}

func (s site) hasSandboxes(want int) {
	s.t.Helper()
	if got := len(s.Host.List()); got != want {
		s.t.Fatalf("there are %d sandboxes, want %d", got, want)
	}
}

func (s site) ask(request ops.Request) {
	s.t.Helper()
	_, err := s.Ops.Do(s.ctx, s.who, request)
	s.Must(err)
}

const twoSteps = `FROM busybox
RUN ["dd", "if=/proc/meminfo", "of=/one"]
ARG A
RUN ["touch", "/two"]
`

func TestAStepRunsAgainOnlyIfWhatItDependsOnHasChanged(t *testing.T) {
	s, app := newSite(t), wire.Build{Name: "app:latest"}
	s.builds(app, twoSteps, "RR")
	s.builds(app, "# note\n"+twoSteps+"ENV B=1\n", "cc")
	s.builds(wire.Build{Name: "other", Args: []string{"https_proxy=x"}}, twoSteps, "cc")
	s.builds(wire.Build{Name: "other", Args: []string{"A=1"}}, twoSteps, "cR")
	s.builds(wire.Build{Name: "other", Keys: wire.Keys{"net": {"a.test"}}}, twoSteps, "RR")
	s.builds(wire.Build{Name: "other", NoCache: true}, twoSteps+`RUN ["true"]`, "RRR")
	s.hasSandboxes(0)

	s.ask(ops.RemoveImage{Name: "other"})
	s.ask(ops.GC{})
	s.builds(app, twoSteps, "cc")
	s.builds(wire.Build{Name: "other", Args: []string{"A=1"}}, twoSteps, "cR")
	s.ask(ops.RemoveImage{Name: "other"})
	s.ask(ops.RemoveImage{Name: "app"})
	s.builds(app, twoSteps, "RR")
}

func TestASandboxOutlivesItsBuiltImage(t *testing.T) {
	s := newSite(t)
	s.builds(wire.Build{Name: "app"}, twoSteps, "RR")
	s.prints("old", "app", "cat /two", "", "memory", "128M")
	s.builds(wire.Build{Name: "app"}, "FROM app\n"+`RUN ["dd", "if=/one", "of=/two"]`, "R")
	s.ask(ops.GC{})
	s.prints("new", "app:latest", "cat /two", "MemTotal: 131072 kB\n", "memory", "256M", "disk", "32M")
	s.ask(ops.RemoveImage{Name: "app"})
	s.ask(ops.GC{})
	s.Must(s.Get("old").Checkout(s.ctx, "main", sandbox.CheckoutOptions{}))
	if got := s.Run(s.Get("old"), "cat /one /two"); got != "MemTotal: 131072 kB\n" {
		t.Fatalf("the old sandbox has %q", got)
	}
	s.ask(ops.Check{})
}

func TestARunningTemplateWakesWithItsServer(t *testing.T) {
	s := newSite(t)
	s.builds(wire.Build{Name: "web", Start: "hostname >>/dev/shm/starts; sleep 100000", Ready: "cat /dev/shm/starts"}, twoSteps, "RR")
	s.hasSandboxes(0)
	s.ask(ops.GC{})
	box, err := s.create("woken", "web", "idle", "1h")
	s.Must(err)
	if got := s.Run(box, "cat /dev/shm/starts; hostname"); !strings.HasPrefix(got, "build-web-") || !strings.HasSuffix(got, "\nwoken\n") {
		t.Fatalf("it printed %q", got)
	}
	if commits := box.Commits(); len(commits) != 1 || !commits[0].Parent.IsZero() || box.Info().Settings.GuestAPI == sandbox.GuestOff || box.Jobs().Busy() {
		t.Fatalf("it has %d commits and the settings %+v", len(commits), box.Info().Settings)
	}
	s.Must(errors.Join(box.Stop(s.ctx), box.Start(s.ctx), box.AwaitService(s.ctx)))
	if got := s.Run(box, "cat /dev/shm/starts"); got != "woken\n" {
		t.Fatalf("after a boot it printed %q", got)
	}
	s.prints("larger", "web", "cat /dev/shm/starts", "larger\n", "memory", "256M")
	s.prints("told", "web", "cat /dev/shm/starts", "told\n", "env", "PORT=1")
}

func TestAFailedBuildCanBeEnteredAndChangesNoImage(t *testing.T) {
	s := newSite(t)
	s.builds(wire.Build{Name: "app"}, twoSteps, "RR")
	before, _ := s.Host.FindBuilt("app")
	for want, body := range map[string]wire.Build{
		"the start command ended with exit 3": {Name: "app", Start: "exit 3", Ready: "false"},
		"did not pass within 1ms":             {Name: "app", Start: "true", Ready: "false", ReadyTimeout: "1ms"},
		`line 5, RUN ["false"]: it ended`:     {Name: "app"},
	} {
		_, err := s.build(body, twoSteps+map[bool]string{true: `RUN ["false"]`}[body.Start == ""])
		s.hasSandboxes(1) // each takes the place of the last
		if left := s.Host.List()[0]; err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "harness exec "+left.Name()) ||
			left.Info().State != sandbox.Paused {
			t.Fatalf("got %v, want %q", err, want)
		}
	}
	if after, _ := s.Host.FindBuilt("app"); after.Digest() != before.Digest() {
		t.Fatal("the image has changed")
	}
	s.Run(s.Host.List()[0], "cat /two")
	s.builds(wire.Build{Name: "app"}, twoSteps, "cc")
	s.hasSandboxes(1) // it has been used
}

func TestAnInterruptedBuildLeavesNothing(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	interrupted := s
	interrupted.ctx, interrupted.see = ctx, func(event wire.BuildEvent) {
		if strings.Contains(event.Step, "sleep") {
			cancel()
		}
	}
	if _, err := interrupted.build(wire.Build{Name: "app"}, twoSteps+`RUN ["sleep", "100000"]`); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	s.hasSandboxes(0)
	if removed := s.Host.ListRemoved(); len(removed) > 0 {
		t.Fatalf("it left %+v", removed)
	}
	s.builds(wire.Build{Name: "app"}, twoSteps, "cc")
}

func TestALimitedTokenGainsNothingByBuilding(t *testing.T) {
	owner := newSite(t)
	owner.builds(wire.Build{Name: "private"}, twoSteps, "RR")
	owner.builds(wire.Build{Name: "lent"}, twoSteps, "cc")
	s := owner
	s.who = ops.Holder("id", token.Rights{Sandboxes: []string{"mine", "lent"}})
	for _, refused := range []struct {
		body wire.Build
		text string
	}{
		{wire.Build{Name: "other"}, twoSteps},
		{wire.Build{Name: "lent"}, twoSteps},
		{wire.Build{Name: "mine", Dir: t.TempDir()}, twoSteps},
		{wire.Build{Name: "mine", Keys: wire.Keys{"net": {"public"}}}, twoSteps},
		{wire.Build{Name: "mine"}, "FROM private"},
		{wire.Build{Name: "mine"}, "FROM alpine"},
		{wire.Build{Name: "mine"}, "FROM busybox\nCOPY --from=a.test/b / /"},
	} {
		if _, err := s.build(refused.body, refused.text); !errors.Is(err, syscall.EPERM) {
			t.Errorf("%+v gave %v", refused, err)
		}
	}
	if _, err := s.create("mine", "private"); !errors.Is(err, syscall.EPERM) {
		t.Errorf("a create from another's image gave %v", err)
	}
	s.builds(wire.Build{Name: "mine"}, twoSteps, "RR")
	s.builds(wire.Build{Name: "mine"}, "FROM lent", "")
	if _, err := s.build(wire.Build{Name: "mine"}, "FROM lent\n"+`RUN ["false"]`); err == nil {
		t.Error("a failed step passed")
	}
	s.hasSandboxes(0)
	s.prints("mine", "mine", "cat /two", "", "memory", sandbox.FormatSize(coretest.Shape().Memory))
}

func TestALimitedTokenHidesNoImageOfARegistry(t *testing.T) {
	owner := newSite(t)
	limited := owner
	limited.who = ops.Holder("id", token.Rights{Sandboxes: []string{"python"}})
	limited.builds(wire.Build{Name: "python"}, "FROM busybox\n"+`RUN ["dd", "if=/proc/meminfo", "of=/whose"]`, "R")
	const look = "touch /whose; cat /whose"
	owner.builds(wire.Build{Name: "app"}, "FROM python", "")
	owner.prints("built", "app", look, "", "memory", "128M")
	owner.prints("pulled", "python:latest", look, "", "memory", "128M", "disk", sandbox.FormatSize(coretest.Shape().Disk))
	owner.prints("asked", "python", look, "MemTotal: 131072 kB\n", "memory", "128M")
}

func TestBadBuildsAreRefusedBeforeAnyStep(t *testing.T) {
	s := newSite(t)
	for want, refused := range map[string]struct {
		body wire.Build
		text string
	}{
		"is a built-in image":   {wire.Build{Name: "debian:latest"}, twoSteps},
		"cannot name an image":  {wire.Build{Name: "App@1"}, twoSteps},
		"needs a start command": {wire.Build{Name: "a", Ready: "true"}, twoSteps},
		"in UTF-8":              {wire.Build{Name: "a", Args: []string{"A=\xe9"}}, twoSteps},
		"a build takes":         {wire.Build{Name: "a", Keys: wire.Keys{"workspace": {"/"}}}, twoSteps},
		"has no file":           {wire.Build{Name: "a", File: "other"}, twoSteps},
		`has no "none"`:         {wire.Build{Name: "a"}, twoSteps + "COPY none /"},
		`"/etc" is no stage`:    {wire.Build{Name: "a"}, twoSteps + "COPY --from=/etc . /"},
		`"box@HEAD" is no`:      {wire.Build{Name: "a"}, "FROM box@HEAD"},
	} {
		if steps, err := s.build(refused.body, refused.text); steps != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after %q got %v, want %q", steps, err, want)
		}
	}
}
