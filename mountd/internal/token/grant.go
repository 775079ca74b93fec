package token

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// Grant returns a secret that stands for the token, for one subject alone, such
// as a sandbox. Nothing is stored for it, and it ends when the token is revoked.
func (t *Token) Grant(subject string) string {
	mac := hmac.New(sha256.New, []byte(t.Hash))
	mac.Write([]byte(subject))
	return fmt.Sprintf("%s.%x", t.ID, mac.Sum(nil)[:20])
}

// FindGrant returns the token that gave this grant for this subject, or nil.
func (s *Store) FindGrant(grant, subject string) *Token {
	id, _, _ := strings.Cut(grant, ".")
	for _, t := range s.List() {
		if t.ID == id && t.life.Err() == nil && hmac.Equal([]byte(t.Grant(subject)), []byte(grant)) {
			return t
		}
	}
	return nil
}

// IsSecret reports whether a text is a token's secret, or may be one of its grants.
func (s *Store) IsSecret(text string) bool {
	return s.Find(text) != nil || slices.ContainsFunc(s.List(), func(t *Token) bool { return strings.HasPrefix(text, t.ID+".") })
}
