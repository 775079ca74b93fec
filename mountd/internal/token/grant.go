package token

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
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
