package e2b_test

import (
	"net/http"
	"testing"
	"time"

	"harness/mountd/internal/token"
)

type forkResult struct {
	Sandbox box
	Error   struct{ Code int }
}

func (s site) fork(source box, options object) (results []forkResult) {
	s.t.Helper()
	s.Expect(http.StatusCreated, "POST", source.path("/fork"), options, &results)
	return results
}

func TestForksHaveTheirOwnTimeoutAndTheirSourcesPorts(t *testing.T) {
	s := newSite(t)
	source := s.create(object{"timeout": 600, "metadata": object{"run": "1"}})
	s.run(source, "echo memory > /dev/shm/a")
	s.Expect(http.StatusNoContent, "POST", source.path("/pause"), nil, nil)
	forks := s.fork(source, object{"count": 2, "timeout": 6000})
	if len(forks) != 2 {
		t.Fatalf("the forks are %+v", forks)
	}
	for _, fork := range forks {
		got := s.ours(fork.Sandbox)
		if got.OnTTL != "remove" || time.Until(got.ExpiresAt) < time.Hour || got.Labels["run"] != "1" || s.run(fork.Sandbox, "cat /dev/shm/a") != "memory\n" {
			t.Errorf("a fork is %+v", got)
		}
		s.health(http.StatusNoContent, fork.Sandbox)
		s.reaches(fork.Sandbox, "80")
	}
	closed := s.fork(s.create(object{"network": object{"allowPublicTraffic": false}}), nil)[0].Sandbox
	s.guest(http.StatusForbidden, closed.SandboxID, "80", "/")
	s.refused(http.StatusBadRequest, "count", "POST", source.path("/fork"), object{"count": 0})
}

func TestALimitedKeyForksIntoItsFreeNames(t *testing.T) {
	s, _ := newSite(t).withKey(token.Rights{Sandboxes: []string{"a", "b", "c"}})
	forks := s.fork(s.create(nil), object{"count": 3})
	b, c := s.ours(forks[0].Sandbox), s.ours(forks[1].Sandbox)
	if b.Name != "b" || c.Name != "c" || b.Head != c.Head || forks[2].Error.Code != http.StatusTooManyRequests {
		t.Errorf("the forks are %+v, %+v and %+v", b, c, forks[2])
	}
}
