package mirror

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
)

// A family is a sandbox and its forks, whose copies all descend from one. They
// share the host's files as last seen, the log, and the marks.
type family struct {
	files, log, marks *bolt.Bucket
}

// An entry of the log has edits that one author made to the host's folder.
type entry struct {
	Author
	Seq   uint64
	Time  time.Time
	Edits []edit
}

// An Author made an entry. The zero value is the user.
type Author struct {
	By     string // a sandbox's ID
	Origin string // see Snapshot
	// Undoes is set for an undo or a redo, and TakesBack for a sync that took
	// work off the host after a checkout.
	Undoes, TakesBack bool
	// Overruled has the conflicts that the guest won, each with the version that the
	// host's edit had started from. Reopens makes them conflicts again.
	Overruled map[string]version
	Reopens   bool
}

// familyIn returns nil if there is none of that name.
func familyIn(tx *bolt.Tx, name string) *family {
	b := tx.Bucket([]byte(familiesBucket)).Bucket([]byte(name))
	if b == nil {
		return nil
	}
	return &family{b.Bucket([]byte("files")), b.Bucket([]byte("log")), b.Bucket([]byte("marks"))}
}

// newFamily replaces any of that name by one that knows no file.
func newFamily(tx *bolt.Tx, name string) (*family, error) {
	all := tx.Bucket([]byte(familiesBucket))
	if all.Bucket([]byte(name)) != nil {
		if err := all.DeleteBucket([]byte(name)); err != nil {
			return nil, err
		}
	}
	b, err := all.CreateBucket([]byte(name))
	for _, part := range []string{"files", "log", "marks"} {
		if err == nil {
			_, err = b.CreateBucket([]byte(part))
		}
	}
	return familyIn(tx, name), err
}

// fileKey keeps the entries of a folder together.
func fileKey(name string) []byte { return []byte(path.Dir(name) + "\x00" + path.Base(name)) }

func (f *family) file(name string) record { return decodeRecord(f.files.Get(fileKey(name))) }

// children returns the entries of a folder, by name.
func (f *family) children(dir string) map[string]record {
	prefix, all := []byte(dir+"\x00"), map[string]record{}
	c := f.files.Cursor()
	for key, value := c.Seek(prefix); bytes.HasPrefix(key, prefix); key, value = c.Next() {
		all[string(key[len(prefix):])] = decodeRecord(value)
	}
	return all
}

// remember writes in the order of the keys, as bbolt is slow at many in any other.
func (f *family) remember(files map[string]record) error {
	byKey := make(map[string]record, len(files))
	for name, r := range files {
		byKey[string(fileKey(name))] = r
	}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		var err error
		if r := byKey[key]; r.exists() {
			err = f.files.Put([]byte(key), r.encode())
		} else {
			err = f.files.Delete([]byte(key))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// note logs edits, unless there are none, and remembers their outcome.
func (f *family) note(by Author, edits []edit) error {
	if len(edits) == 0 {
		return nil
	}
	seq, err := f.log.NextSequence()
	if err == nil {
		err = set(f.log, numbered(seq), entry{by, seq, time.Now(), edits})
	}
	if err != nil {
		return err
	}
	return f.remember(outcomeOf(edits))
}

func outcomeOf(edits []edit) map[string]record {
	files := map[string]record{}
	for _, e := range edits {
		files[e.Path] = record{version: e.To}
	}
	return files
}

// since returns the entries of the log after seq.
func (f *family) since(seq uint64) (entries []entry, err error) {
	c := f.log.Cursor()
	for key, value := c.Seek([]byte(numbered(seq + 1))); key != nil; key, value = c.Next() {
		var e entry
		if err := decode(value, &e); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}
