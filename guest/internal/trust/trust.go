// Package trust makes a guest's programs trust the daemon's certificate
// authority, by adding it to the stores that they read anyway.
//
// Those are ordinary files on the disk, so tools that replace them work as ever.
// But the authority is no part of the user's work, and must be in no commit.
// So every change has an exact inverse, which init applies before the disk is
// frozen or shut down. A record on the disk lets the next boot do so after a crash.
package trust

import (
	"bytes"
	"errors"
	"slices"
	"sync"
)

// Stores are those of one guest. They are safe for concurrent use.
type Stores struct {
	disk     disk
	runDir   string // in memory, for the files that variables name
	fallback string // a bundle for a guest that has none
	hidden   func() bool

	mu    sync.Mutex
	ca    *authority // nil if none is wanted
	homes []string   // of Java, as jobs' variables have told them
	added *record    // nil while the disk is as the user left it
	// settled are the stores that need no change, while their files stay as they are.
	settled map[string]stamp
	linked  string // what the link to the bundle leads to
}

// Open takes out of the disk at root what a crash left there. If that fails,
// the stores are still of use. While hidden says so, nothing is added to the disk.
func Open(root, runDir, fallback string, hidden func() bool) (*Stores, error) {
	d, err := openDisk(root)
	s := &Stores{disk: d, runDir: runDir, fallback: fallback, hidden: hidden}
	if err != nil {
		return s, err
	}
	s.added = d.readRecord()
	return s, s.settle()
}

// Set makes a certificate, as PEM, the one to trust. Nil means none.
func (s *Stores) Set(certificate []byte) (err error) {
	var ca *authority
	if certificate != nil {
		if ca, err = parseAuthority(certificate); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.ca
	s.ca = ca
	return errors.Join(s.renewCopies(old), s.settle())
}

// Settle takes the certificate off the disk or puts it back, as hidden says by
// the time that it is this call's turn.
func (s *Stores) Settle() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settle()
}

// Prepare adds the certificate to stores that are new or have been replaced, and
// returns a job's variables with those added that name the files to trust.
func (s *Stores) Prepare(env []string) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ca == nil {
		return env, nil
	}
	for _, home := range javaHomes(env) {
		if !slices.Contains(s.homes, home) && s.disk.has(home+"/release") {
			s.homes = append(s.homes, home)
		}
	}
	err := s.settle()
	env, envErr := s.environ(env)
	return env, errors.Join(err, envErr)
}

// settle makes the disk what it should now be.
func (s *Stores) settle() (err error) {
	wanted := s.ca != nil && !s.hidden()
	if s.added != nil && (!wanted || !bytes.Equal(s.added.ca.der, s.ca.der)) {
		err = s.withdraw()
	}
	if wanted {
		err = errors.Join(err, s.install())
	}
	return err
}

func (s *Stores) install() error {
	if s.added == nil {
		added := &record{ca: s.ca, folders: s.disk.missingFolders(), homes: s.homes}
		if err := s.disk.writeRecord(added); err != nil {
			return errors.Join(err, s.linkBundle(""))
		}
		s.added, s.settled = added, map[string]stamp{}
	} else if len(s.homes) > len(s.added.homes) {
		s.added.homes = s.homes
		if err := s.disk.writeRecord(s.added); err != nil {
			return err
		}
	}
	err := s.addOwnFiles()
	bundle := ""
	for _, store := range s.disk.stores(s.added.homes) {
		addErr := s.addTo(store)
		if addErr == nil && bundle == "" && store.system {
			bundle = store.name
		}
		err = errors.Join(err, addErr)
	}
	return errors.Join(err, s.linkBundle(bundle))
}

func (s *Stores) addTo(store store) error {
	if s.settled[store.name] == store.stamp {
		return nil
	}
	err := s.disk.edit(store.name, func(data []byte) ([]byte, error) { return store.format.add(data, s.ca) })
	if now, statErr := s.disk.stamp(store.name); statErr == nil && (err == nil || errors.Is(err, errUnknownStore)) {
		s.settled[store.name] = now
	}
	return err
}

// withdraw looks in every store, as a tool may have copied the certificate from
// one to another. After a failure the record stays, for the next try.
func (s *Stores) withdraw() error {
	added := s.added
	s.settled = map[string]stamp{}
	err := s.removeOwnFiles(added)
	for _, store := range s.disk.stores(added.homes) {
		err = errors.Join(err, s.disk.edit(store.name, func(data []byte) ([]byte, error) { return store.format.remove(data, added.ca) }))
	}
	if err == nil {
		err = s.disk.remove(recordName)
	}
	if err == nil {
		s.added = nil
	}
	return err
}
