package cas

import (
	"encoding/binary"

	"harness/cas/internal/fault"
	"harness/cas/internal/index"
)

// The first byte of a key in the index. Package object has 'o', 'p' and 't', and
// package index has 'v' and says which keys the journal keeps.
const (
	commitPrefix = 'c' // commit ID: the record
	repoPrefix   = 'r' // name: the repo's ID
	memberPrefix = 'm' // repo ID and one of the kinds below

	stateMember = 's' // nothing more: the state and its trees
	refMember   = 'b' // name: a commit ID
	keptMember  = 'k' // commit ID: nothing
	noteMember  = 'n' // name: the caller's bytes
)

// A Repo is one owner of history, such as a sandbox or a template.
type Repo struct {
	Name  string
	State []byte
	Refs  map[string]Hash
	Kept  []Hash            // in the order of their IDs
	Notes map[string][]byte // nil if it has none
}

// A repoID is random and never used again. Members hang from it, so that one
// key makes or deletes a repo of any size.
type repoID [16]byte

func commitKey(id Hash) []byte   { return append([]byte{commitPrefix}, id[:]...) }
func repoKey(name string) []byte { return append([]byte{repoPrefix}, name...) }
func (id repoID) prefix() []byte { return append([]byte{memberPrefix}, id[:]...) }

// A storedRepo is a Repo with what only the store needs.
type storedRepo struct {
	Repo
	id    repoID
	trees []Root
}

func encodeState(state []byte, trees []Root) []byte {
	b := binary.BigEndian.AppendUint32(appendBytes(nil, state), uint32(len(trees)))
	for _, root := range trees {
		b = appendRoot(b, root)
	}
	return b
}

func decodeState(b []byte) (state []byte, trees []Root, ok bool) {
	r := recordReader{rest: b}
	state = r.bytes()
	for n := r.uint32(); n > 0 && !r.bad; n-- {
		trees = append(trees, r.root())
	}
	return state, trees, !r.bad && len(r.rest) == 0
}

// Repos returns every repo as of one moment, sorted by name.
func (s *Store) Repos() ([]Repo, error) {
	stored, err := s.storedRepos()
	if err != nil {
		return nil, err
	}
	repos := make([]Repo, len(stored))
	for i := range stored {
		repos[i] = stored[i].Repo
	}
	return repos, nil
}

func (s *Store) storedRepos() (repos []storedRepo, err error) {
	err = s.db.View(func(snapshot index.Snapshot) error {
		repos, err = readRepos(snapshot)
		return err
	})
	return repos, err
}

func readRepos(snapshot index.Snapshot) ([]storedRepo, error) {
	var repos []storedRepo
	err := snapshot.Scan([]byte{repoPrefix}, func(name, id []byte) error {
		if len(id) != len(repoID{}) {
			return damagedRepo(string(name))
		}
		repo := storedRepo{Repo: Repo{Name: string(name), Refs: map[string]Hash{}}, id: repoID(id)}
		err := snapshot.Scan(repo.id.prefix(), repo.addMember)
		repos = append(repos, repo)
		return err
	})
	return repos, err
}

func (r *storedRepo) addMember(key, value []byte) error {
	var ok bool
	switch {
	case len(key) == 1 && key[0] == stateMember:
		r.State, r.trees, ok = decodeState(value)
	case len(key) > 0 && key[0] == refMember && len(value) == hashSize:
		r.Refs[string(key[1:])], ok = Hash(value), true
	case len(key) == 1+hashSize && key[0] == keptMember:
		r.Kept, ok = append(r.Kept, Hash(key[1:])), true
	case len(key) > 0 && key[0] == noteMember:
		if r.Notes == nil {
			r.Notes = map[string][]byte{}
		}
		r.Notes[string(key[1:])], ok = append([]byte(nil), value...), true
	}
	if !ok {
		return damagedRepo(r.Name)
	}
	return nil
}

func damagedRepo(name string) error {
	return fault.Damage("the store's record of %q is damaged", name)
}
