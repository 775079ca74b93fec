//go:build firecracker

package firecracker

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"harness/guest"
	"harness/vmm"
	"harness/vmm/internal/conformance"
)

func TestRealConformance(t *testing.T) {
	b, err := New(t.Context(), Config{})
	check(t, err)
	conformance.Run(t, b)
}

// A session is a real machine with its init connected.
type session struct {
	testing.TB
	vmm.Machine
	ctx    context.Context
	spec   vmm.Spec
	client *guest.Client
}

func newSession(t testing.TB, s stage) *session {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	spec := s.newSpec()
	m := s.boot(t, spec)
	client, err := guest.Connect(ctx, m.Dial)
	check(t, err)
	t.Cleanup(func() { client.Close() })
	_, err = client.Wake(ctx, "test")
	check(t, err)
	return &session{TB: t, Machine: m, ctx: ctx, spec: spec, client: client}
}

func (s *session) run(script string) string {
	s.Helper()
	job, err := s.client.Start(s.ctx, guest.Command{
		ID: rand.Text(), Args: []string{"/bin/sh", "-ec", script},
		Env: []string{"PATH=/bin:/usr/bin:/sbin"}, Dir: "/", Merge: true,
	})
	check(s.TB, err)
	var output strings.Builder
	exit, err := job.Copy(&output, &output)
	if err != nil || exit.Code != 0 {
		s.Fatalf("%s: %+v, %v\n%s", script, exit, err, &output)
	}
	return output.String()
}

func (s *session) resume() {
	s.Helper()
	check(s.TB, s.Resume(s.ctx))
	check(s.TB, s.client.Continue(s.ctx, s.Dial))
}

// swap goes on in a new VMM, from a capture that has been applied to memory.
func (s *session) swap(b vmm.Backend, memory string, state []byte) {
	s.Kill()
	s.spec.Dir, s.spec.Memory = s.TempDir(), memory
	m, err := b.Restore(s.ctx, s.spec, state)
	check(s.TB, err)
	s.Cleanup(m.Kill)
	s.Machine = m
	check(s.TB, s.client.Continue(s.ctx, m.Dial))
}

func TestRealLinkSurvivesAnAbandonedCapture(t *testing.T) {
	s := newSession(t, realStage(t, 1, smallMemory))
	for _, limit := range []time.Duration{0, time.Millisecond, 20 * time.Millisecond} {
		ctx, cancel := context.WithTimeout(s.ctx, limit)
		_, err := s.Capture(ctx)
		cancel()
		t.Logf("within %v: %v", limit, err)
		s.resume()
		if got := s.run("echo alive"); got != "alive\n" {
			t.Fatalf("got %q", got)
		}
	}
}

func TestRealVMMGoesStaleUntilSwapped(t *testing.T) {
	stage := realStage(t, 1, 1<<30)
	s := newSession(t, stage)
	stored := sparseFile(t, s.spec.MemorySize).Name()
	c := capture(t, s.Machine)
	if !c.Stale {
		t.Error("a VMM that booted its guest is not stale")
	}
	apply(t, stored, c)
	s.swap(stage.backend, stored, c.State)

	want := s.run("mount -t tmpfs ballast /mnt; head -c 300000000 /dev/zero >/mnt/zeros; head -c 1000000 /dev/urandom | tee /mnt/random | md5sum")
	if c = capture(t, s.Machine); !c.Stale {
		t.Error("not stale with 300 MB in use")
	}
	s.Kill() // it maps the file
	apply(t, stored, c)
	s.swap(stage.backend, stored, c.State)
	if got := s.run("md5sum </mnt/random"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if capture(t, s.Machine).Stale {
		t.Error("stale in a new VMM")
	}
}
