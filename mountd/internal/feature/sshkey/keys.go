package sshkey

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/crypto/ssh"

	"harness/fs"
	"harness/fs/atomicfile"
)

// HostKey returns the private key in the file at path, and makes it if there
// is none.
func HostKey(path string) (ssh.Signer, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		if err = makeHostKey(path); err == nil || errors.Is(err, os.ErrExist) {
			text, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(text)
	if err != nil {
		return nil, fs.Errorf(syscall.EIO, "the SSH key %s is damaged; remove it to get a new one: %w", path, err)
	}
	return key, nil
}

func makeHostKey(path string) error {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "harness")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Of two callers at once, only one can link its key. A rename would let both win.
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err := atomicfile.Write(draft, pem.EncodeToMemory(block)); err != nil {
		return err
	}
	return os.Link(draft, path)
}

// Keys is a file of registered public keys, one to a line as in
// authorized_keys. The line of a key for one user starts with user=NAME. A line
// with other options does not count, because they would not be enforced.
type Keys struct {
	Path     string
	changing sync.Mutex
}

// A Key is a registered public key.
type Key struct {
	Fingerprint string `json:"fingerprint"`
	Comment     string `json:"comment"`
	Line        string `json:"line"`
	User        string `json:"user,omitempty"`
}

var userOption = regexp.MustCompile(`^user=([\w.-]+) `)

func parseKey(line []byte) (Key, error) {
	public, comment, options, rest, err := ssh.ParseAuthorizedKey(line)
	_, certificate := public.(*ssh.Certificate)
	switch {
	case err != nil || certificate || len(bytes.TrimSpace(rest)) > 0:
		return Key{}, fs.Errorf(syscall.EINVAL, "this is not one SSH public key; give the line in a file such as ~/.ssh/id_ed25519.pub")
	case len(options) > 0:
		return Key{}, fs.Errorf(syscall.EINVAL, "options before an SSH key are not enforced; leave them out")
	}
	text := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))) + " " + comment
	return Key{Fingerprint: ssh.FingerprintSHA256(public), Comment: comment, Line: strings.TrimSpace(text)}, nil
}

// List returns the keys in the order that they were added.
func (k *Keys) List() ([]Key, error) {
	text, err := os.ReadFile(k.Path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	keys := []Key{}
	for line := range bytes.Lines(text) {
		user := ""
		if option := userOption.FindSubmatch(line); option != nil {
			user, line = string(option[1]), line[len(option[0]):]
		}
		if key, err := parseKey(line); err == nil {
			key.User = user
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// Find returns the entry of public.
func (k *Keys) Find(public ssh.PublicKey) (Key, bool) {
	keys, _ := k.List()
	at := slices.IndexFunc(keys, withFingerprint(ssh.FingerprintSHA256(public)))
	if at < 0 {
		return Key{}, false
	}
	return keys[at], true
}

func withFingerprint(fingerprint string) func(Key) bool {
	return func(key Key) bool { return key.Fingerprint == fingerprint }
}

// Add registers the key on line, or changes its comment.
func (k *Keys) Add(line []byte) (Key, error) { return k.AddFor("", line) }

// AddFor is Add for a key that is one user's, or with no user anyone's.
func (k *Keys) AddFor(user string, line []byte) (Key, error) {
	key, err := parseKey(line)
	if err != nil {
		return Key{}, err
	}
	if option := "user=" + user + " "; user != "" && userOption.FindString(option) != option {
		return Key{}, fs.Errorf(syscall.EINVAL, "a key cannot be limited to the user %.40q; a name has letters, digits, _, . and -", user)
	}
	key.User = user
	return key, k.change(func(keys []Key) ([]Key, error) {
		return append(slices.DeleteFunc(keys, withFingerprint(key.Fingerprint)), key), nil
	})
}

// Remove keeps a key from logging in again.
func (k *Keys) Remove(fingerprint string) error {
	return k.change(func(keys []Key) ([]Key, error) {
		if !slices.ContainsFunc(keys, withFingerprint(fingerprint)) {
			return nil, fs.Errorf(syscall.ENOENT, "no SSH key has the fingerprint %s", fingerprint)
		}
		return slices.DeleteFunc(keys, withFingerprint(fingerprint)), nil
	})
}

func (k *Keys) change(edit func([]Key) ([]Key, error)) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	keys, err := k.List()
	if err == nil {
		keys, err = edit(keys)
	}
	if err != nil {
		return err
	}
	var text []byte
	for _, key := range keys {
		if key.User != "" {
			text = append(text, "user="+key.User+" "...)
		}
		text = append(text, key.Line+"\n"...)
	}
	if err := os.MkdirAll(filepath.Dir(k.Path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(k.Path, text)
}
