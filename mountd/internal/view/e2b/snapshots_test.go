package e2b_test

import (
	"net/http"
	"slices"
	"testing"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/token"
)

type snapshot struct{ SnapshotID string }

func (s site) snapshot(of box, options object) (made snapshot) {
	s.t.Helper()
	s.Expect(http.StatusCreated, "POST", of.path("/snapshots"), options, &made)
	return made
}

func (s site) wantSnapshots(query string, want ...snapshot) {
	s.t.Helper()
	var got []snapshot
	s.Expect(http.StatusOK, "GET", "/snapshots?"+query, nil, &got)
	if !slices.Equal(got, want) {
		s.t.Errorf("?%s lists %v, want %v", query, got, want)
	}
}

func (s site) run(in box, script string) string { return s.Run(s.Host.ByID(in.SandboxID), script) }

func TestASnapshotIsACommitThatOutlivesItsSandbox(t *testing.T) {
	s := newSite(t)
	source := s.create(object{"envVars": object{"A": "1", "B": "1"}})
	s.run(source, "echo memory > /dev/shm/a; echo disk > /a")
	whole, disk := s.snapshot(source, nil), s.snapshot(source, object{"name": "Disk:v2", "memory": false})
	if got := s.Host.ByID(source.SandboxID).Commits()[0].Message; got != "snapshot disk:v2" {
		t.Errorf("the last commit is %q", got)
	}
	s.Expect(http.StatusNoContent, "DELETE", source.path(""), nil, nil)
	s.do(ops.GC{})
	s.wantSnapshots("sandboxID="+source.SandboxID, disk, whole)
	s.wantSnapshots("name=disk", disk)
	s.wantSnapshots("sandboxID=other")

	woken := s.create(object{"templateID": whole.SnapshotID, "envVars": object{"B": "2"}})
	if got := s.run(woken, "cat /dev/shm/a /a"); got != "memory\ndisk\n" {
		t.Errorf("with its memory it has %q", got)
	}
	if got := s.Host.ByID(woken.SandboxID).Info().Settings.Env; !slices.Equal(got, []string{"A=1", "B=2"}) {
		t.Errorf("its variables are %q", got)
	}
	booted := s.create(object{"templateID": disk.SnapshotID})
	if got := s.run(booted, "cat /a; cat /dev/shm/a; true"); got != "disk\n" {
		t.Errorf("without its memory it has %q", got)
	}
	s.Expect(http.StatusNoContent, "DELETE", "/templates/"+whole.SnapshotID, nil, nil)
	s.Expect(http.StatusNotFound, "POST", "/v2/sandboxes", small(object{"templateID": whole.SnapshotID}), nil)
	s.refused(http.StatusConflict, "built-in", "POST", woken.path("/snapshots"), object{"name": "base"})
}

func TestALimitedKeyKeepsToItsOwnSnapshots(t *testing.T) {
	s := newSite(t)
	theirs := s.snapshot(s.create(nil), nil)
	limited, _ := s.withKey(token.Rights{Sandboxes: []string{"a", "b"}})
	made := limited.create(nil)
	limited.refused(http.StatusForbidden, "named a, b", "POST", made.path("/snapshots"), nil)
	own := limited.snapshot(made, object{"name": "a"})
	limited.wantSnapshots("", own)
	limited.Expect(http.StatusNotFound, "POST", "/v2/sandboxes", small(object{"templateID": theirs.SnapshotID}), nil)
	limited.create(object{"templateID": own.SnapshotID})
	s.snapshot(made, object{"name": "b"})
	limited.refused(http.StatusForbidden, "other rights", "POST", made.path("/snapshots"), object{"name": "b"})
}
