package index

import (
	"maps"
	"math"
	"os"
	"slices"

	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"

	"harness/cas/internal/journal"
)

// Salvaged is what is left of the journaled keys.
type Salvaged struct {
	Changes []Change
	// Doubtful says that the index and the journal are both damaged, so that
	// some changes may be in neither.
	Doubtful bool
}

// Salvage returns all that is known of the journaled keys.
func (in *Inspection) Salvage() Salvaged {
	state := in.replay(journaled)
	// A crash leaves the index ahead by one write, which may have two versions.
	current := in.journal.Whole && in.journal.Complete >= in.roster.Version() && (in.foreign || in.journal.Complete+2 >= in.newest)
	if !in.outranksJournal() {
		in.applyRoster(state)
	}
	return Salvaged{Changes: state.Living(), Doubtful: !current && (in.Fault != nil || !in.hasManifest)}
}

// outranksJournal reports whether the index is whole and the journal is not. The
// journal may then have keys of whose deletion a compaction has left no trace.
func (in *Inspection) outranksJournal() bool {
	return in.Fault == nil && in.newest > in.journal.Complete
}

// replay returns the keys that start with any of the bytes. It takes the journal as
// far as that is complete, and for the time after, the newest change to each key
// that any sound part of any file has.
func (in *Inspection) replay(prefixes string) journal.State {
	state, known := journal.State{}, in.journal
	if in.outranksJournal() {
		known = journal.Contents{}
	}
	for _, r := range known.Records {
		for _, c := range r.Changes {
			if hasPrefix(c.Key, prefixes) {
				state.Apply(r.Version, c)
			}
		}
	}
	if !in.foreign && in.newest > known.Complete {
		in.eachChangeAfter(known.Complete, prefixes, func(v versioned) {
			state.Apply(v.version, Change{Key: v.Key, Value: slices.Clone(v.Value), Delete: v.Delete})
		})
	}
	return state
}

// applyRoster makes the repos those that the roster lists, but for later changes.
func (in *Inspection) applyRoster(state journal.State) {
	// A journal that starts later has no trace of the deletions in between.
	if !in.roster.Whole || in.roster.Version() < max(in.journal.Start(), in.journal.Complete) {
		return
	}
	version := in.roster.Version()
	if in.journal.Whole && version == in.journal.Complete+1 && isLoneSwap(in.roster.StateAt(version), state) {
		return
	}
	maps.DeleteFunc(state, func(key string, e journal.Entry) bool { return key[0] == rostered && e.Version <= version })
	for _, c := range in.roster.StateAt(version).Living() {
		state.Apply(version, c)
	}
}

// isLoneSwap reports whether the roster alone knows of a write that deleted one repo
// and made another. The roster is written before the journal, so that write was
// never acknowledged, and to apply it would leave the new repo without its members.
func isLoneSwap(roster, state journal.State) bool {
	var deletes, adds bool
	for key, e := range state {
		_, listed := roster[key]
		deletes = deletes || key[0] == rostered && !e.Deleted && !listed
	}
	for key := range roster {
		_, known := state[key]
		adds = adds || !known
	}
	return deletes && adds
}

// eachChangeAfter passes over what cannot be read. The slices are good until visit returns.
func (in *Inspection) eachChangeAfter(version uint64, prefixes string, use func(versioned)) {
	visit := func(v versioned) {
		if v.version > version && hasPrefix(v.Key, prefixes) {
			use(v)
		}
	}
	tables := in.listed
	if in.Fault != nil {
		tables = slices.Concat(tables, in.unlisted)
	}
	for _, path := range tables {
		_ = readTable(path, func(t *table.Table) {
			it := t.NewIterator(table.NOCACHE)
			defer it.Close()
			for _, prefix := range []byte(prefixes) {
				for it.Seek(y.KeyWithTs([]byte{prefix}, math.MaxUint64)); it.Valid() && it.Key()[0] == prefix; it.Next() {
					value := it.Value()
					visit(versioned{Change{Key: y.ParseKey(it.Key()), Value: value.Value, Delete: value.Meta&flagDeleted != 0}, y.ParseTs(it.Key())})
				}
			}
		})
	}
	for _, path := range in.logs {
		data, _ := os.ReadFile(path)
		replayLog(data, visit)
	}
}
