package index

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/cas/internal/fault"
	"harness/cas/internal/journal"
)

// Every write goes to Badger, and once it is durable there, to the journal. So a
// crash can leave the journal behind the index, and only damage can leave the
// index behind the journal.
const (
	// journaled has the first bytes of the keys that packs cannot give back: those
	// of commits, repos' members, packs and repos. Of other writes the journal has
	// only the version.
	journaled = "cmpr"

	// The roster lists the keys of repos, and is replaced when one is deleted. So
	// a journal that has lost a deletion does not bring the repo back.
	rostered = 'r'
)

func hasPrefix(key []byte, prefixes string) bool { return strings.IndexByte(prefixes, key[0]) >= 0 }

func (d *DB) journalPath() string { return filepath.Join(d.store, JournalFile) }

// startJournal continues the journal, or makes it anew if it lacks anything.
func (d *DB) startJournal(in *Inspection) (err error) {
	d.rosterVersion = in.roster.Version()
	current := d.isCurrent(in.journal)
	if !current || !in.roster.Whole || in.roster.ID != d.id {
		if err := d.writeRoster(); err != nil {
			return err
		}
	}
	if current {
		d.journal, err = journal.OpenWriter(d.journalPath(), d.id, journal.Size(in.journal.StateAt(d.version).Living()), d.syncFile)
		return err
	}
	changes, err := d.list(journaled)
	if err != nil {
		return err
	}
	if err := d.guard.Ensure(journal.Size(changes)); err != nil {
		return err
	}
	return d.replaceJournal(changes)
}

func (d *DB) isCurrent(c journal.Contents) bool {
	return c.Whole && c.ID == d.id && c.Complete == d.version
}

// record makes the journal show the write that the index has just taken.
func (d *DB) record(changes []Change) error {
	if d.journal == nil {
		return nil
	}
	var kept []Change
	for _, c := range changes {
		if hasPrefix(c.Key, journaled) {
			kept = append(kept, c)
		}
	}
	if slices.ContainsFunc(kept, func(c Change) bool { return c.Delete && c.Key[0] == rostered }) {
		if err := d.writeRoster(); err != nil {
			return err
		}
	}
	return d.journal.Append(d.version, kept)
}

func (d *DB) writeRoster() error {
	repos, err := d.list(string(rostered))
	if err != nil {
		return err
	}
	d.rosterVersion = d.version
	return journal.Replace(filepath.Join(d.store, RosterFile), d.id, d.version, repos)
}

// list returns the newest keys that start with any of the bytes. No write may run beside it.
func (d *DB) list(prefixes string) ([]Change, error) {
	txn := d.db.NewTransactionAt(math.MaxUint64, false)
	defer txn.Discard()
	return Snapshot{db: d, txn: txn}.list(prefixes)
}

// History returns the keys that the journal keeps, in order.
func (s Snapshot) History() ([]Change, error) { return s.list(journaled) }

func (s Snapshot) list(prefixes string) (changes []Change, err error) {
	defer catchDamage(s.db.dir, &err)
	for _, prefix := range []byte(prefixes) {
		err := s.Scan([]byte{prefix}, func(key, value []byte) error {
			changes = append(changes, Change{Key: append([]byte{prefix}, key...), Value: slices.Clone(value)})
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// CompactJournal leaves in the journal only the keys that the index has now. It
// does nothing when the disk has no room for that.
func (d *DB) CompactJournal() error {
	if err := d.enter(); err != nil {
		return err
	}
	defer d.callers.Done()
	d.writeMu.Lock()
	defer d.writeMu.Unlock()
	if d.writeErr != nil {
		return d.writeErr
	}
	return d.compactJournal()
}

// compactJournal works from the journal if it can, so that what the index may
// have lost unnoticed is not lost there too.
func (d *DB) compactJournal() error {
	if err := d.guard.Ensure(d.journal.Size()); errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	contents, err := journal.Read(d.journalPath(), d.id)
	if err != nil {
		return err
	}
	var changes []Change
	if d.isCurrent(contents) {
		if contents.Start() == d.version {
			return nil
		}
		changes = contents.StateAt(d.version).Living()
	} else if err = d.verifyTables(); err == nil {
		changes, err = d.list(journaled)
	}
	if err != nil {
		return err
	}
	if err := d.replaceJournal(changes); err != nil {
		return d.fail(err) // The file that is open may no longer be the journal.
	}
	return nil
}

func (d *DB) replaceJournal(changes []Change) error {
	if err := journal.Replace(d.journalPath(), d.id, d.version, changes); err != nil {
		return err
	}
	writer, err := journal.OpenWriter(d.journalPath(), d.id, journal.Size(changes), d.syncFile)
	if err != nil {
		return err
	}
	if d.journal != nil {
		_ = d.journal.Close() // Its file is gone.
	}
	d.journal = writer
	return nil
}

func (d *DB) compareWithJournal(s Snapshot) error {
	contents, err := journal.Read(d.journalPath(), d.id)
	switch {
	case err != nil:
		return err
	case contents.ID != d.id || contents.Complete < s.version:
		return d.CompactJournal()
	case contents.Start() > s.version:
		return d.View(d.compareWithJournal) // It has been compacted since the snapshot.
	}
	indexed, err := s.History()
	same := func(a, b Change) bool { return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value) }
	if err == nil && !slices.EqualFunc(indexed, contents.StateAt(s.version).Living(), same) {
		return fault.Damage("the store's index in %s no longer has the history that %s has", d.dir, d.journalPath())
	}
	return err
}
