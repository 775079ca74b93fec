package remote_test

import (
	"errors"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote"
	"harness/mountd/internal/feature/remote/bucket/s3test"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/ops/opstest"
)

// pushed returns a server with a sandbox that has two commits of /word, and another host that knows it.
func pushed(t *testing.T) (*s3test.Server, *opstest.Env) {
	server := s3test.New(t)
	there, here := opstest.New(t, ops.Limits{}), opstest.New(t, ops.Limits{})
	there.Must(there.Features.Remotes.Add("origin", server.Remote, false))
	here.Must(here.Features.Remotes.Add("origin", server.Remote, false))
	box := there.Create("box")
	for _, word := range []string{"old", "new"} {
		there.Run(box, "printf %s "+word+" | tee /word; sync")
		there.Must(box.Stop(t.Context())) // the memory of a simulated guest does not travel
		_, err := box.Commit(t.Context(), sandbox.CommitOptions{})
		there.Must(errors.Join(err, box.Start(t.Context())))
	}
	_, err := box.Drop(t.Context(), "HEAD~2")
	there.Must(err)
	there.Must(there.Features.Remotes.Push(t.Context(), box, "", false))
	return server, here
}

func TestACloneOutlastsItsCredentials(t *testing.T) {
	server, here := pushed(t)
	remotes := here.Features.Remotes
	clone, err := remotes.Clone("origin/box", remote.Order{Lazy: true})
	here.Must(err)

	server.Change(func(r *s3test.Rules) { r.Key = "second" })
	if err := remotes.Fetch(t.Context()); !errors.Is(err, syscall.EACCES) {
		t.Fatalf("fetch gave %v", err)
	}
	if said := clone.Refusal(); !strings.Contains(said, "credentials") || strings.Contains(said, "damaged") {
		t.Fatalf("err says %q", said)
	}

	// Nobody asks again.
	server.GiveKey("second")
	for deadline := time.Now().Add(2 * time.Minute); remotes.List()[0].Download != "" || clone.Refusal() != ""; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the download did not go on; err says %q", clone.Refusal())
		}
	}
	server.Change(func(r *s3test.Rules) { r.Key = "nobody's" })
	here.Must(clone.Checkout(t.Context(), "HEAD~1", sandbox.CheckoutOptions{}))
	if got := here.Run(clone, "cat /word"); got != "old" {
		t.Errorf("the older commit holds %q", got)
	}
	here.Must(here.Host.Check())
}

// An index that is taken for damaged is passed over, and its commits with it.
func TestARefusedIndexIsNotDamaged(t *testing.T) {
	server, here := pushed(t)
	busy := s3test.Throttled()
	busy.RetryAfter = "3600"
	for kind, answer := range map[syscall.Errno]s3test.Answer{syscall.EACCES: s3test.Expired(), syscall.EHOSTUNREACH: busy} {
		server.Change(func(r *s3test.Rules) {
			r.Refuse = func(request *http.Request) s3test.Answer {
				if strings.Contains(request.URL.Path, "/indexes/") {
					return answer
				}
				return s3test.Answer{}
			}
		})
		_, err := here.Features.Remotes.Clone("origin/box", remote.Order{})
		if !errors.Is(err, kind) || strings.Contains(err.Error(), "damaged") {
			t.Errorf("%s gave %v", answer.Code, err)
		}
	}
	server.Change(func(r *s3test.Rules) { r.Refuse = nil })
	_, err := here.Features.Remotes.Clone("origin/box", remote.Order{})
	here.Must(err)
}
