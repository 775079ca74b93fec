package mirror

import (
	"os"
	"syscall"
	"testing"
	"time"
)

func TestUndoAndRedo(t *testing.T) {
	first := listing{"f": text("abc"), "d": "/", "d/x": "*1", "link": "-> f", "g": "1", "h": "1"}
	w := newWorld(t, first)
	b := w.create("b")
	b.put(listing{"f": text("Gbc"), "d": "", "link": "/", "new/x": "1"})
	b.wantSync("D:d D:d/x M:f M:link A:new A:new/x")
	b.put(listing{"g": "2"})
	b.wantSync("M:g")
	last := list(t, w.host)

	w.wantUndo(Undo{DryRun: true}, "M:g")
	w.wantUndo(Undo{}, "M:g")
	w.wantUndo(Undo{Sandbox: "b"}, "A:d A:d/x M:f M:link D:new D:new/x")
	w.want(first)
	_, err := w.undo(Undo{})
	wantKind(t, err, syscall.ENOENT, "no sync to undo")
	w.wantUndo(Undo{Redo: true}, "D:d D:d/x M:f M:link A:new A:new/x")
	b.wantSync("M:g")
	w.want(last)

	if w.ledgers.LastFolder("b") != w.host || w.ledgers.FolderAround(w.host+"/new") != w.host || w.ledgers.FolderAround(w.top) != "" {
		t.Error("the folder is not found as it should be")
	}
}

func TestUndoKeepsTheUsersLaterEdits(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc"), "g": "1", "d/x": "1", "d/y": "1"})
	b := w.create("b")
	b.put(listing{"f": text("Gbc"), "g": "2", "new/x": "1", "d/x": ""})
	b.sync(Options{})
	w.put(listing{"f": text("GbU"), "g": "user", "new/mine": "1", "d": ""})
	edited := list(t, w.host)
	_, err := w.undo(Undo{})
	wantKind(t, err, syscall.EBUSY, `changed again: "g"`)
	w.want(edited)
	w.wantUndo(Undo{Force: true}, "A:d A:d/x M:f M:g D:new/x")
	w.want(listing{"f": text("abU"), "g": "1", "new": "/", "new/mine": "1", "d": "/", "d/x": "1"})
	w.wantUndo(Undo{Redo: true}, "D:d D:d/x M:f M:g A:new/x")
	w.want(edited)
}

func TestUndoOpensASettledConflictAgain(t *testing.T) {
	w := newWorld(t, listing{"f": text("abc"), "g": text("abc")})
	b := w.create("b")
	w.put(listing{"f": text("Ubc"), "g": text("Ubc")})
	b.put(listing{"f": text("Gbc"), "g": text("Gbc")})
	b.wantSyncWith(Options{Winner: GuestSide, Paths: []string{"f"}}, "M:f !g")
	w.wantUndo(Undo{}, "M:f")
	b.wantSync("!f !g")
	w.wantUndo(Undo{Redo: true}, "M:f")
	b.wantSync("!g")
	w.wantUndo(Undo{}, "M:f")
	b.wantSyncWith(Options{Winner: HostSide}, "<M:f <M:g")
}

func TestSweep(t *testing.T) {
	w := newWorld(t, listing{"f": "1"})
	b := w.create("b")
	sweep := func(days int, inUse map[string]bool) {
		for range 2 {
			check(t, w.ledgers.Sweep(t.Context(), time.Now().AddDate(0, 0, days), inUse))
		}
	}
	b.put(listing{"f": "2"})
	b.wantSync("M:f")
	sweep(keptDays+2, map[string]bool{b.State.Family: true})
	_, err := w.undo(Undo{})
	wantKind(t, err, syscall.ENOENT, "last 30 days")
	b.put(listing{"f": "3"})
	b.wantSync("M:f")

	sweep(keptDays-1, nil)
	w.wantUndo(Undo{}, "M:f")
	w.want(listing{"f": "2"})
	sweep(keptDays+1, nil)
	if left, err := os.ReadDir(w.ledgers.dir); err != nil || len(left) > 0 {
		t.Errorf("left: %v, %v", left, err)
	}
}
