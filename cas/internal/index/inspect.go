package index

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	badger "github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"harness/cas/internal/fault"
	"harness/cas/internal/journal"
)

// The names that an index has in its store's folder.
const (
	Folder      = "index"
	JournalFile = "journal"
	RosterFile  = "roster"

	idFile = "ID" // in Folder; it ties the index to its journal
)

// An Inspection is what the files of a closed index say. Making one changes none.
type Inspection struct {
	// Fault names a file, if the index is damaged or lacks a write that was acknowledged.
	Fault error

	store, dir      string
	id              journal.ID // zero for an index that has had no journal yet
	journal, roster journal.Contents
	foreign         bool // the journal is another index's

	hasManifest      bool
	listed, unlisted []string // the tables, by whether the manifest has them
	logs, spentLogs  []string // the latter have nothing that the tables lack
	reach            uint64   // the version up to which no write is missing
	newest           uint64   // the highest version in any file
}

// Inspect reads the index of a store, which the caller has locked.
func Inspect(store string) (*Inspection, error) {
	store, err := filepath.Abs(store)
	if err != nil {
		return nil, err
	}
	in := &Inspection{store: store, dir: filepath.Join(store, Folder)}
	for _, step := range []func() error{in.readJournal, in.readTables, in.readLogs} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	in.judge()
	return in, nil
}

// Exists reports whether the store has an index at all, sound or not.
func Exists(store string) bool {
	_, err := os.Lstat(filepath.Join(store, Folder, badger.ManifestFilename))
	return !errors.Is(err, fs.ErrNotExist)
}

// IsNew reports whether nothing shows that the index was ever made.
func (in *Inspection) IsNew() bool { return !in.hasManifest && in.Fault == nil }

// HasJournal is false for an index that is new, or of the store's format 1.
func (in *Inspection) HasJournal() bool { return in.id != journal.ID{} }

// Journaled returns the keys with a prefix, of those that the journal keeps.
func (in *Inspection) Journaled(prefix byte) []Change {
	if !in.HasJournal() {
		return nil
	}
	return in.replay(string(prefix)).Living()
}

// note keeps the first damage as the Fault, and returns any other error.
func (in *Inspection) note(err error) error {
	if !errors.Is(err, syscall.EIO) {
		return err
	}
	in.Fault = cmp.Or(in.Fault, err)
	return nil
}

func (in *Inspection) readJournal() error {
	text, err := os.ReadFile(filepath.Join(in.dir, idFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.EIO) {
		return err
	}
	if id, err := hex.DecodeString(string(text)); err == nil && len(id) == len(in.id) {
		in.id = journal.ID(id)
	}
	if in.roster, err = journal.Read(filepath.Join(in.store, RosterFile), in.id); err != nil {
		return err
	}
	if in.journal, err = journal.Read(filepath.Join(in.store, JournalFile), cmp.Or(in.id, in.roster.ID)); err != nil {
		return err
	}
	// Of the three, the one that is another index's has been put back from elsewhere.
	if in.HasJournal() && in.roster.ID == in.id && in.journal.ID != in.id {
		in.journal = journal.Contents{}
	}
	if in.roster.ID != cmp.Or(in.journal.ID, in.id, in.roster.ID) {
		in.roster = journal.Contents{}
	}
	return nil
}

func (in *Inspection) readTables() error {
	manifest := filepath.Join(in.dir, badger.ManifestFilename)
	listed, err := readManifest(manifest)
	in.hasManifest = !errors.Is(err, fs.ErrNotExist)
	if in.hasManifest {
		if err := in.note(err); err != nil {
			return err
		}
	}
	var last uint64
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		path := table.NewFilename(id, in.dir)
		version, err := verifyTable(path)
		if _, statErr := os.Stat(path); errors.Is(statErr, fs.ErrNotExist) {
			err = fault.Damage("%s is missing from the store's index, though %s lists it", path, manifest)
		}
		if err := in.note(err); err != nil {
			return err
		}
		in.listed, in.reach, last = append(in.listed, path), max(in.reach, version), id
	}
	in.newest = in.reach
	// Those with lower numbers are what a compaction had yet to delete.
	for _, path := range in.files(".sst") {
		if id, ok := table.ParseFileID(path); ok && id > last {
			version, _ := verifyTable(path) // A crash may have left it unfinished.
			in.unlisted, in.newest = append(in.unlisted, path), max(in.newest, version)
		}
	}
	return nil
}

// files lists those with a suffix, in the order of their numbers.
func (in *Inspection) files(suffix string) (paths []string) {
	entries, _ := os.ReadDir(in.dir) // The manifest has told whether it can be read.
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			paths = append(paths, filepath.Join(in.dir, entry.Name()))
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	return paths
}

// readLogs relies on this: versions are used one after another, and each write
// sets a key that stays until the next one.
func (in *Inspection) readLogs() error {
	inTables, torn := in.reach, false
	for _, path := range in.files(".mem") {
		data, err := os.ReadFile(path)
		if err := in.note(asDamage(path, err)); err != nil {
			return err
		}
		var first, last uint64
		clean := replayLog(data, func(v versioned) { first, last = cmp.Or(first, v.version), v.version })
		in.newest = max(in.newest, last)
		if last == 0 || last < inTables {
			in.spentLogs = append(in.spentLogs, path)
			continue
		}
		switch {
		case [logKeyIDSize]byte(data) != [logKeyIDSize]byte{}:
			in.Fault = cmp.Or(in.Fault, damaged(path))
		// A load may go on in the next log, but not after a crash.
		case in.HasJournal() && (first > in.reach+1 || first == in.reach && torn):
			in.Fault = cmp.Or(in.Fault, in.errBehind(path))
		}
		in.logs, in.reach, torn = append(in.logs, path), max(in.reach, last), !clean
	}
	return nil
}

func (in *Inspection) judge() {
	witness := cmp.Or(in.journal.ID, in.roster.ID)
	acknowledged := max(in.journal.Version(), in.roster.Version())
	in.foreign = in.HasJournal() && acknowledged > 0 && witness != in.id
	switch {
	case in.Fault != nil:
	case !in.hasManifest && (acknowledged > 0 || in.newest > 0):
		in.Fault = ErrMissing(in.store)
	case in.foreign:
		in.Fault = fault.Damage("%s says that the store's index does not belong with %s", filepath.Join(in.dir, idFile), filepath.Join(in.store, JournalFile))
	case acknowledged > 0 && !in.HasJournal():
		in.Fault = damaged(filepath.Join(in.dir, idFile))
	case in.reach < max(acknowledged, in.newest):
		in.Fault = in.errBehind("")
	}
}

// ErrMissing is the error for a store that should have an index and has none.
func ErrMissing(store string) error {
	return fault.Damage("the store has lost its index: %s is missing", filepath.Join(store, Folder, badger.ManifestFilename))
}

// errBehind names the files that may have lost the writes before a log, or the last ones.
func (in *Inspection) errBehind(before string) error {
	logs := in.files(".mem")
	if before != "" {
		logs = logs[:slices.Index(logs, before)]
	}
	suspects := append([]string{filepath.Join(in.dir, badger.ManifestFilename)}, logs...)
	return fault.Damage("the store's index lacks changes that it had acknowledged: %s is damaged or old, or a log (*.mem) is missing", strings.Join(suspects, " or "))
}
