package sandbox

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"harness/cas"
	_ "harness/vmm/container"
	_ "harness/vmm/qemu"
)

const foreignMeta = `{"format":1,"shape":{"image":"busybox","cpus":1,"memory":134217728,"disk":16777216},"platform":{"vmm":"qemu"},
	"jobs":[{"record":{"id":"terminal","name":"pty","status":{"phase":"running"},"resizes":[{"offset":0,"size":{"cols":80,"rows":24}}]},
	"stdout":{"start":0,"end":5}}]}`

func foreignCommit(meta string) cas.Commit {
	return cas.Commit{Time: time.Unix(1e9, 0), Meta: []byte(meta), Trees: map[string]cas.Root{
		MemoryTree: cas.Empty(128 << 20), DiskTree: cas.Empty(16 << 20), StateTree: cas.Empty(100), "job/terminal/stdout": cas.Empty(5)}}
}

func TestForeignCommits(t *testing.T) {
	if err := CheckCommit(cas.Hash{}, foreignCommit(foreignMeta)); err != nil {
		t.Fatal(err)
	}
	refused := func(commit cas.Commit, cause string) {
		t.Helper()
		if err := CheckCommit(cas.Hash{}, commit); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	for _, c := range []struct{ sound, forged, cause string }{
		{`"format":1`, `"format":2`, "upgrade harness"},
		{`"format":1,`, ``, "does not describe a machine"},
		{`{"format"`, `["format"`, "is refused"},
		{`"qemu"`, `"container"`, "its memory is said to be"},
		{`"qemu"`, `"xen"`, "its memory is said to be"},
		{`"cpus":1`, `"cpus":1000`, "cpus is 1000"},
		{`134217728`, `1125899906842624`, "memory is"},
		{`16777216`, `33554432`, "not of a size"},
		{`"busybox"`, `"a\nstate running"`, "for a name"},
		{`"id":"terminal"`, `"id":"../../x"`, "a job has the ID"},
		{`"name":"pty"`, `"name":".."`, "a job has the ID"},
		{`"running"`, `"new"`, "malformed"},
		{`"cols":80`, `"cols":60000`, "malformed"},
		{`"resizes"`, `"other"`, "malformed"},
		{`"start":0`, `"start":-1`, "stdout of job pty"},
		{`"end":5`, `"end":6`, "stdout of job pty"},
	} {
		refused(foreignCommit(strings.Replace(foreignMeta, c.sound, c.forged, 1)), c.cause)
	}
	for tree, cause := range map[string]string{MemoryTree: "does not fit", StateTree: `"state" has`, "job/terminal/stdin": "has 1099511627776"} {
		commit := foreignCommit(foreignMeta)
		commit.Trees[tree] = cas.Empty(1 << 40)
		refused(commit, cause)
	}
	commit := foreignCommit(foreignMeta)
	commit.Time = time.Unix(1<<50, 0)
	refused(commit, "of the year")
}

func TestForeignSessions(t *testing.T) {
	commit := foreignCommit(foreignMeta)
	// A full session's last events pass its limit.
	commit.Trees["host/agents/full/events"] = cas.Empty(64<<20 + 100)
	if err := CheckCommit(cas.Hash{}, commit); err != nil {
		t.Error(err)
	}
	delete(commit.Trees, "host/agents/full/events")
	// Zeros take no room in a remote.
	for i := range 1000 {
		commit.Trees[fmt.Sprintf("host/agents/s%d/events", i)] = cas.Empty(64 << 20)
	}
	if err := CheckCommit(cas.Hash{}, commit); err == nil || !strings.Contains(err.Error(), "sessions have over 1G") {
		t.Errorf("62 GiB of sessions gave %v", err)
	}
}

func TestForeignBranches(t *testing.T) {
	id := cas.Hash{1}
	if err := CheckBranches(map[string]cas.Hash{"main": id, "a/b": id, "a/c": id}); err != nil {
		t.Error(err)
	}
	for _, branches := range []map[string]cas.Hash{{"../x": id}, {"": id}, {"head": id}, {"a": {}}, {"a": id, "a/b/c": id}} {
		if CheckBranches(branches) == nil {
			t.Errorf("%v was accepted", branches)
		}
	}
}

func FuzzForeignCommit(f *testing.F) {
	f.Add(foreignMeta)
	f.Fuzz(func(t *testing.T, meta string) {
		if err := CheckCommit(cas.Hash{}, foreignCommit(meta)); err != nil && len(err.Error()) > 2000 {
			t.Errorf("a refusal has %d bytes", len(err.Error()))
		}
	})
}
