package sandbox

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"harness/fs/atomicfile"
)

const labelFile = "label"

// A label is a file in a sandbox's folder that says what the store has recorded
// of it. It is written after the record and deleted before it, so a crash can
// leave it behind the store, and only a store that was put back is behind it.
type label struct {
	Name         string `json:"name"`
	FirstOverlay uint64 `json:"first_overlay"`
}

func (r record) label() label { return label{r.Name, r.FirstOverlay} }

// readLabel returns a zero one for a file that a power cut has left incomplete.
func readLabel(dir string) (l label, exists bool) {
	text, err := os.ReadFile(filepath.Join(dir, labelFile))
	if json.Unmarshal(text, &l) != nil {
		l = label{}
	}
	return l, err == nil
}

// writeLabel syncs nothing and may fail, since the next daemon writes it again.
// It replaces the file, as a backup may hold a link to the old one.
func (h *Host) writeLabel(r record) {
	path := filepath.Join(h.sandboxDir(r.ID), labelFile)
	text, err := json.Marshal(r.label())
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		h.Log.Warn("labelling a sandbox's folder failed", "sandbox", r.Name, "error", err)
	}
}

// removeLabels makes folders into ones that the next daemon may delete. It needs no free space.
func (h *Host) removeLabels(ids []string) error {
	// With all unlinked first, most of the syncs have nothing left to do.
	for _, step := range []func(dir string) error{removeLabel, atomicfile.SyncFolder} {
		for _, id := range ids {
			if err := step(h.sandboxDir(id)); err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func removeLabel(dir string) error { return os.Remove(filepath.Join(dir, labelFile)) }
