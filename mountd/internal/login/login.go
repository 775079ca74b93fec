// Package login lets in the operators who prove that they hold an Ethereum key.
// They sign a challenge as EIP-191 says, and get a PASETO v4.local token. The
// key and the sessions are in memory alone, so a restart logs everyone out.
package login

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"aidanwoods.dev/go-paseto"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"harness/fs"
)

const (
	challengeLife = 300 * time.Second
	sessionLife   = time.Hour
	// Anyone may ask for a challenge, so the oldest give way to new ones.
	maxChallenges = 16384
)

// A Challenge is a message to sign, once.
type Challenge struct {
	Nonce, Message string
	Expires        time.Time
}

// A Session is an operator who has logged in.
type Session struct {
	ID      string
	Address Address
	Expires time.Time

	life context.Context
	end  context.CancelFunc
}

// Life returns a context that ends with the session.
func (s *Session) Life() context.Context { return s.life }

// End logs the operator out.
func (s *Session) End() { s.end() }

// A Gate is the challenges and sessions of one daemon.
type Gate struct {
	operators   []Address
	maxSessions int
	key         paseto.V4SymmetricKey

	mu         sync.Mutex
	challenges *simplelru.LRU[string, Challenge]
	sessions   map[string]*Session
}

// NewGate returns a gate for those operators, of whom there may be none.
func NewGate(operators []Address, maxSessions int) *Gate {
	challenges, _ := simplelru.NewLRU[string, Challenge](maxChallenges, nil) // fails only for a size below 1
	return &Gate{operators: operators, maxSessions: maxSessions, key: paseto.NewV4SymmetricKey(),
		challenges: challenges, sessions: map[string]*Session{}}
}

// Challenge starts a login.
func (g *Gate) Challenge() Challenge {
	var nonce [32]byte
	_, _ = rand.Read(nonce[:])
	c := Challenge{Nonce: hex.EncodeToString(nonce[:]), Expires: time.Now().Add(challengeLife)}
	c.Message = fmt.Sprintf("Log in to harness as an operator.\n\nNonce: %s\nExpires: %d", c.Nonce, c.Expires.Unix())
	g.mu.Lock()
	defer g.mu.Unlock()
	g.challenges.Add(c.Nonce, c)
	return c
}

// Login trades a signed challenge for a session and its token. Malformed input
// is EINVAL and leaves the challenge; any other attempt uses it up.
func (g *Gate) Login(nonce, signed string) (*Session, string, error) {
	if nonce == "" {
		return nil, "", fs.Errorf(syscall.EINVAL, "nonce is missing; give the one that came with the challenge")
	}
	signature, err := parseSignature(signed)
	if err != nil {
		return nil, "", err
	}
	challenge, ok := g.take(nonce)
	if !ok {
		return nil, "", fs.Errorf(syscall.EACCES, "the nonce is unknown, used or expired; ask for a new challenge")
	}
	address, err := signature.signer(challenge.Message)
	if err != nil || !slices.Contains(g.operators, address) {
		return nil, "", fs.Errorf(syscall.EACCES, "the signature is not an operator's; sign the challenge's message with a key whose address is among the operators in config.toml")
	}
	session, err := g.open(address)
	if err != nil {
		return nil, "", err
	}
	claims := paseto.NewToken()
	claims.SetJti(session.ID)
	claims.SetSubject(address.String())
	claims.SetIssuedAt(time.Now())
	claims.SetExpiration(session.Expires)
	return session, claims.V4Encrypt(g.key, nil), nil
}

func (g *Gate) take(nonce string) (Challenge, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	challenge, ok := g.challenges.Peek(nonce)
	g.challenges.Remove(nonce)
	return challenge, ok && time.Now().Before(challenge.Expires)
}

func (g *Gate) open(address Address) (*Session, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.sessions, func(_ string, s *Session) bool { return s.life.Err() != nil })
	if len(g.sessions) >= g.maxSessions {
		return nil, fs.Errorf(syscall.EDQUOT, "this daemon allows %d login sessions; log one out, or raise limits.sessions in config.toml", g.maxSessions)
	}
	s := &Session{ID: rand.Text(), Address: address, Expires: time.Now().Add(sessionLife)}
	s.life, s.end = context.WithDeadline(context.Background(), s.Expires)
	g.sessions[s.ID] = s
	return s, nil
}

// Find returns the live session that a token stands for, or nil.
func (g *Gate) Find(token string) *Session {
	claims, err := decrypt(g.key, token, nil)
	if err != nil {
		return nil
	}
	id, _ := claims.GetJti()
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.sessions[id]; s != nil && s.life.Err() == nil {
		return s
	}
	return nil
}

// decrypt leaves expiry to the session, which has to be looked up anyway.
func decrypt(key paseto.V4SymmetricKey, token string, implicit []byte) (*paseto.Token, error) {
	return paseto.NewParserWithoutExpiryCheck().ParseV4Local(key, token, implicit)
}
