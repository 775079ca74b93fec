// Package token keeps the API's bearer tokens. Only their hashes are stored, and
// a token that was made or revoked stays so after a crash.
package token

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
)

// Rights say what a token's holder may do. The zero value is unlimited.
type Rights struct {
	ReadOnly  bool     `json:"read_only,omitempty"`
	Sandboxes []string `json:"sandboxes,omitempty"` // names; empty for all
}

// Unlimited reports whether the holder may do all that the daemon's user may.
func (r Rights) Unlimited() bool { return !r.ReadOnly && len(r.Sandboxes) == 0 }

// Covers reports whether the holder may know of the sandbox of that name.
func (r Rights) Covers(name string) bool {
	return len(r.Sandboxes) == 0 || slices.Contains(r.Sandboxes, name)
}

// A Token is all that is kept of one. It never changes.
type Token struct {
	ID      string    `json:"id"`
	Name    string    `json:"name,omitempty"`
	Created time.Time `json:"created"`
	Hash    string    `json:"sha256"`
	E2B     bool      `json:"e2b,omitempty"` // its secret has the form of E2B's keys
	Rights

	life   context.Context
	revoke context.CancelFunc
}

// Life returns a context that ends when the token is revoked.
func (t *Token) Life() context.Context { return t.life }

// A Store is the tokens of one home.
type Store struct {
	path string

	mu     sync.Mutex
	tokens []*Token // oldest first
}

// Open reads the tokens at path, which need not exist.
func Open(path string) (*Store, error) {
	s := &Store{path: path}
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return s, nil
	}
	if err != nil {
		return nil, err
	}
	var stored []Token
	if err := json.Unmarshal(text, &stored); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); delete it, and make the tokens again", path, err)
	}
	for _, t := range stored {
		t.life, t.revoke = context.WithCancel(context.Background())
		s.tokens = append(s.tokens, &t)
	}
	return s, nil
}

// NewSecret returns "harness_" and 32 random characters, which hold 160 bits.
func NewSecret() string { return "harness_" + (rand.Text() + rand.Text())[:32] }

// A secret is too random to guess, so a slow or salted hash would add nothing.
func hash(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Create makes a token. Its secret cannot be had again.
func (s *Store) Create(name string, rights Rights) (t *Token, secret string, err error) {
	return s.add(&Token{Name: name, Rights: rights}, NewSecret())
}

// CreateE2B is Create for E2B's SDKs, which refuse a key that is not "e2b_" and hex digits.
func (s *Store) CreateE2B(name string, rights Rights) (t *Token, secret string, err error) {
	return s.add(&Token{Name: name, Rights: rights, E2B: true}, "e2b_"+hash(NewSecret())[:40])
}

func (s *Store) add(t *Token, secret string) (*Token, string, error) {
	t.ID, t.Created, t.Hash = strings.ToLower(rand.Text()[:12]), time.Now().UTC(), hash(secret)
	t.life, t.revoke = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.replace(append(slices.Clone(s.tokens), t)); err != nil {
		return nil, "", err
	}
	return t, secret, nil
}

// Revoke ends the token of that ID.
func (s *Store) Revoke(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.tokens, func(t *Token) bool { return t.ID == id })
	if at < 0 {
		return fs.Errorf(syscall.ENOENT, "no token has that ID; list the tokens to see theirs")
	}
	// A full disk must not keep a leaked token in use.
	s.tokens[at].revoke()
	if err := s.replace(slices.Delete(slices.Clone(s.tokens), at, at+1)); err != nil {
		return fmt.Errorf("the token is refused only until the daemon restarts, so revoke it again: %w", err)
	}
	return nil
}

func (s *Store) replace(tokens []*Token) error {
	text, err := json.MarshalIndent(tokens, "", "\t")
	if err == nil {
		err = atomicfile.Write(s.path, text)
	}
	if err == nil {
		s.tokens = tokens
	}
	return err
}

// List returns the tokens, oldest first.
func (s *Store) List() []*Token {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.tokens)
}

// Find returns the token that has this secret, or nil.
func (s *Store) Find(secret string) *Token {
	sought := hash(secret)
	for _, t := range s.List() {
		if t.Hash == sought && t.life.Err() == nil {
			return t
		}
	}
	return nil
}
