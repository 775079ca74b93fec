package login

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"aidanwoods.dev/go-paseto"
	"github.com/decred/dcrd/dcrec/secp256k1/v4"
	"github.com/decred/dcrd/dcrec/secp256k1/v4/ecdsa"
)

func load[T any](t *testing.T, name string) (all []T) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	if err == nil {
		err = json.Unmarshal(text, &all)
	}
	if err != nil || len(all) == 0 {
		t.Fatalf("%s has no cases: %v", name, err)
	}
	return all
}

func TestPublishedVectors(t *testing.T) {
	for _, v := range load[struct {
		Name, Key, Token, Payload, Footer string
		Fails                             bool   `json:"expect-fail"`
		Implicit                          string `json:"implicit-assertion"`
	}](t, "paseto-v4.json") {
		key, err := paseto.V4SymmetricKeyFromHex(v.Key)
		if err != nil {
			t.Fatal(err)
		}
		got, err := decrypt(key, v.Token, []byte(v.Implicit))
		if (err != nil) != v.Fails {
			t.Errorf("%s: the error is %v, and a failure is expected: %v", v.Name, err, v.Fails)
		} else if err == nil && (string(got.ClaimsJSON()) != v.Payload || string(got.Footer()) != v.Footer) {
			t.Errorf("%s: got %s with footer %s", v.Name, got.ClaimsJSON(), got.Footer())
		}
	}
}

type signed struct{ Address, Message, Signature string }

func TestSignaturesOfAnotherLibrary(t *testing.T) {
	for _, v := range load[signed](t, "signatures.json") {
		lowV := strings.NewReplacer("1b", "00", "1c", "01").Replace(v.Signature[130:])
		for _, text := range []string{v.Signature, strings.ToUpper(v.Signature[2:]), v.Signature[:130] + lowV} {
			s, err := parseSignature(text)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := s.signer(v.Message); err != nil || !strings.EqualFold(got.String(), v.Address) {
				t.Errorf("%s: got %v, %v; want %s", text, got, err, v.Address)
			}
			if got, _ := s.signer(v.Message + "."); strings.EqualFold(got.String(), v.Address) {
				t.Errorf("%s holds for another message", text)
			}
		}
	}
}

// sign uses the key of that number in sign.py.
func sign(key byte, c Challenge) string {
	compact := ecdsa.SignCompact(secp256k1.PrivKeyFromBytes(bytes.Repeat([]byte{key}, 32)), digest(c.Message), false)
	return hex.EncodeToString(append(compact[1:], compact[0]))
}

func newGate(t *testing.T, sessions int) *Gate {
	operator, err := ParseAddress(load[signed](t, "signatures.json")[0].Address)
	if err != nil {
		t.Fatal(err)
	}
	return NewGate([]Address{operator}, sessions)
}

func attempt(t *testing.T, g *Gate, nonce, signature string, want error) string {
	t.Helper()
	_, token, err := g.Login(nonce, signature)
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
	return token
}

func logIn(t *testing.T, g *Gate, want error) string {
	t.Helper()
	c := g.Challenge()
	return attempt(t, g, c.Nonce, sign(1, c), want)
}

func TestChallenges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, 10)
		c, stranger, other, late := g.Challenge(), g.Challenge(), g.Challenge(), g.Challenge()
		attempt(t, g, stranger.Nonce, sign(2, stranger), syscall.EACCES)
		attempt(t, g, other.Nonce, sign(1, c), syscall.EACCES)
		attempt(t, g, c.Nonce, "0x1234", syscall.EINVAL)
		time.Sleep(299 * time.Second)
		attempt(t, g, c.Nonce, sign(1, c), nil)
		attempt(t, g, c.Nonce, sign(1, c), syscall.EACCES)
		time.Sleep(2 * time.Second)
		attempt(t, g, late.Nonce, sign(1, late), syscall.EACCES)
	})
}

func TestSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t, 2)
		first, second := logIn(t, g, nil), logIn(t, g, nil)
		logIn(t, g, syscall.EDQUOT)
		if !strings.HasPrefix(first, "v4.local.") || newGate(t, 2).Find(first) != nil || g.Find(first[:len(first)-4]) != nil {
			t.Error("a token is not v4.local, or holds at another gate or when cut")
		}
		if g.Find(first).End(); g.Find(first) != nil {
			t.Error("a session outlived its end")
		}
		logIn(t, g, nil)
		if time.Sleep(59 * time.Minute); g.Find(second) == nil {
			t.Error("a session ended early")
		}
		if time.Sleep(2 * time.Minute); g.Find(second) != nil {
			t.Error("a session outlived its hour")
		}
		logIn(t, g, nil)
	})
}

func FuzzStranger(f *testing.F) {
	f.Add(strings.Repeat("00", 65), "v4.local.")
	f.Add(strings.Repeat("1b", 65), "v4.local."+strings.Repeat("A", 200)+".e30")
	g := NewGate([]Address{{}}, 1)
	f.Fuzz(func(t *testing.T, signature, token string) {
		if _, _, err := g.Login(g.Challenge().Nonce, signature); err == nil || g.Find(token) != nil {
			t.Fatal("a stranger got in")
		}
	})
}
