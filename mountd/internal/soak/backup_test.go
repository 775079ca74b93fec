package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// testBackup kills a daemon at the syncs of its backup's disk, with and without a power cut there.
func testBackup(t *testing.T) {
	r, disk, outcomes := dice(t, "faults"), newPlatter(t, t.TempDir()), map[string]int{}
	d := unpackHome(t, "testdata/homes/1.tar.gz")
	d.stop()
	line, last := "backup "+filepath.Join(disk.mount, "backup"), ""
	// opens returns the history of a copy of the backup, unless that is refused.
	opens := func() (history string) {
		t.Run("open", func(t *testing.T) {
			copied := newDaemon(t, filepath.Join(disk.live, "backup"))
			if refusal := copied.tryStart(); refusal == "" {
				copied.tell("", "check")
				history = copied.history()
			} else if !strings.Contains(refusal, "backup that was interrupted") {
				t.Fatal(refusal)
			}
		})
		return history
	}
	// That step is short, and a kill at random would seldom meet it.
	isRenaming := func() bool {
		mark, _ := os.ReadFile(filepath.Join(disk.live, "backup/backup.json"))
		return strings.Contains(string(mark), "unfinished")
	}
	for round := range rounds(2, 40) {
		d.start()
		d.change(fmt.Sprint("round", round))
		next, process := d.history(), d.process
		n, counts := 3+r.IntN(25), func() bool { return true }
		if round%4 == 1 || round%4 == 2 {
			n, counts = 1+r.IntN(12), isRenaming
		}
		disarm := disk.strikeAt(n, counts, func() { _ = process.Kill() })
		_ = api{d}.ctl("", line)
		disarm()
		_ = process.Kill()
		<-d.exited
		if round%2 == 1 {
			disk.cutAtRandom(r)
		}
		switch opens() {
		case "":
			outcomes["refused"]++
		case last:
			outcomes["the last backup"]++
		case next:
			outcomes["the new backup"]++
		default:
			t.Fatal("the backup is neither the last one nor the new one")
		}
		d.start()
		d.tell("", "gc\n"+line)
		d.stop()
		disk.cutPower(func() bool { return false })
		if last = opens(); last != next {
			t.Fatalf("the next backup has the history\n%s\nand should have\n%s", last, next)
		}
	}
	t.Log(outcomes)
}
