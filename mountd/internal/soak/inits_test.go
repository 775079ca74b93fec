package soak

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// testOldInits runs the model on real guests with each released init. That is
// built from the commit that last wrote its recording, so it needs the history.
func testOldInits(t *testing.T, current *daemon) {
	recordings, err := filepath.Glob("../../../guest/testdata/inits/*.txt")
	if err != nil || len(recordings) == 0 {
		t.Fatalf("no init has a recording: %v", err)
	}
	for _, recording := range recordings {
		t.Run(strings.TrimSuffix(filepath.Base(recording), ".txt"), func(t *testing.T) {
			// A commit that only moved the recording has a later init.
			commit, err := exec.Command("git", "log", "-1", "--follow", "--diff-filter=AM", "--format=format:%H", "--", recording).Output()
			if err != nil || len(commit) == 0 {
				t.Fatalf("git does not know %s; commit it, or use a full clone: %v", recording, err)
			}
			source, bin := t.TempDir(), t.TempDir()
			command(t, "git", "-C", "../../..", "archive", "-o", filepath.Join(source, "tar"), string(commit))
			command(t, "tar", "-C", source, "-xf", filepath.Join(source, "tar"))
			command(t, "env", "CGO_ENABLED=0", "go", "build", "-C", source, "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "./cmd/harness-guest")
			command(t, "cp", current.program, bin) // it takes init beside it
			d := newDaemon(t, current.home)
			d.program = filepath.Join(bin, "harness")
			d.start()
			d.opensItsOwnStreams()
			players := newTeam(d, 1)
			players.each(func(p *player) error { return p.playAlone(40) })
			d.hasLoggedNoError()
			d.stop()
		})
	}
}

// opensItsOwnStreams has a guest call the API, read a share and send packets.
func (d *daemon) opensItsOwnStreams() {
	d.create("caller")
	out := d.run("caller", `set -e; wget -qO- $HARNESS_URL/sandboxes/self; cat /lib/modules/*/modules.dep >/dev/null; ! wget -q http://host.internal:9`)
	if log := d.file("caller/netlog"); !strings.Contains(out, `"caller"`) || !strings.Contains(log, "denied") {
		d.t.Errorf("the guest's call gave %q, and its packets %q", out, log)
	}
	d.tell("", "rm caller")
}
