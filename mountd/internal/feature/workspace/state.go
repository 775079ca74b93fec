package workspace

import (
	"bytes"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/workspace/mirror"
)

// The files in a sandbox's folder.
const (
	stateFile = "sync-state"
	// rewoundFile is apart from the state, as a checkout may come while a sync runs.
	rewoundFile = "sync-rewound"
	// baselineFile is the first release's. The sandbox's next sync takes it in.
	baselineFile = "baseline"
)

const stateFormat = 1

// A state is what a sandbox keeps from one sync to the next.
type state struct {
	Format int
	mirror.State
	// Unfetched says that the guest may have commits which the host lacks.
	Unfetched bool
	// Unseeded says that the host has a repository which the guest was never offered.
	Unseeded bool
}

// readOwn returns nil for a file that is missing.
// A keeper is a sandbox, or just its folder if it is removed.
type keeper interface{ Dir() string }

type sandboxDir string

func (d sandboxDir) Dir() string { return string(d) }

func readOwn(s keeper, name string) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(s.Dir(), name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

func load(s keeper) (kept state, err error) {
	stored, err := readOwn(s, stateFile)
	if stored == nil {
		return kept, err
	}
	if gob.NewDecoder(bytes.NewReader(stored)).Decode(&kept) != nil || kept.Format != stateFormat {
		return kept, fs.Errorf(syscall.EIO, "%s is damaged, or from a newer release; upgrade harness, or move it away", filepath.Join(s.Dir(), stateFile))
	}
	return kept, nil
}

func (kept state) save(s sandbox.Handle) error {
	var stored bytes.Buffer
	kept.Format = stateFormat
	if err := gob.NewEncoder(&stored).Encode(kept); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(s.Dir(), stateFile), stored.Bytes())
}

func noteRewound(s sandbox.Handle, when time.Time) error {
	return atomicfile.Write(filepath.Join(s.Dir(), rewoundFile), []byte(when.Format(time.RFC3339Nano)))
}

func lastRewound(s sandbox.Handle) (time.Time, error) {
	stored, err := readOwn(s, rewoundFile)
	if stored == nil {
		return time.Time{}, err
	}
	return time.Parse(time.RFC3339Nano, string(stored))
}

// inherit reads the baseline first, since a sync deletes it after it has stored a state.
func inherit(fork, source sandbox.Handle) error {
	for _, name := range []string{baselineFile, rewoundFile} {
		content, err := readOwn(source, name)
		if content != nil {
			err = atomicfile.Write(filepath.Join(fork.Dir(), name), content)
		}
		if err != nil {
			return err
		}
	}
	kept, err := load(source)
	if err != nil || kept.Family == "" {
		return err
	}
	// Its commits go to refs of its own name.
	return state{State: kept.ForFork(source.ID()), Unfetched: true, Unseeded: kept.Unseeded}.save(fork)
}
