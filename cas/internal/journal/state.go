package journal

import (
	"maps"
	"slices"
)

// A State has the newest known change to each key.
type State map[string]Entry

// An Entry is a key's value, or its deletion, as of a version.
type Entry struct {
	Version uint64
	Value   []byte
	Deleted bool
}

// Apply takes a change unless it has a newer one, so sources may come in any order.
func (s State) Apply(version uint64, c Change) {
	if version >= s[string(c.Key)].Version {
		s[string(c.Key)] = Entry{version, c.Value, c.Delete}
	}
}

// StateAt replays the records up to a version.
func (c Contents) StateAt(version uint64) State {
	state := State{}
	for _, r := range c.Records {
		if r.Version > version {
			break
		}
		for _, change := range r.Changes {
			state.Apply(r.Version, change)
		}
	}
	return state
}

// Living returns the keys that have a value, in order.
func (s State) Living() []Change {
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if e := s[key]; !e.Deleted {
			changes = append(changes, Change{Key: []byte(key), Value: e.Value})
		}
	}
	return changes
}

// Batches splits changes into runs of at most so many, and of at most so many
// bytes unless one change is larger. It returns at least one.
func Batches(changes []Change, most, bytes int) (batches [][]Change) {
	start, size := 0, 0
	for i, c := range changes {
		n := len(c.Key) + len(c.Value)
		if i > start && (i-start == most || size+n > bytes) {
			batches, start, size = append(batches, changes[start:i]), i, 0
		}
		size += n
	}
	return append(batches, changes[start:])
}
