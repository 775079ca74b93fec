package cas

import (
	"crypto/sha256"
	"encoding/hex"
	"syscall"

	"harness/cas/internal/fault"
)

// A Hash is the SHA-256 of a chunk, a tree node or a commit. In a tree the zero
// Hash stands for zeros, and as a parent for no commit.
type Hash [sha256.Size]byte

// ParseHash reads 64 hexadecimal digits.
func ParseHash(s string) (Hash, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != sha256.Size {
		return Hash{}, fault.Errorf(syscall.EINVAL, "%.80q is not a hash, which has 64 hexadecimal digits", s)
	}
	return Hash(b), nil
}

// String returns the hash in lower-case hexadecimal.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// IsZero reports whether h is the zero Hash.
func (h Hash) IsZero() bool { return h == Hash{} }

// MarshalText returns the hash as String does.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads what ParseHash does.
func (h *Hash) UnmarshalText(text []byte) error {
	parsed, err := ParseHash(string(text))
	if err == nil {
		*h = parsed
	}
	return err
}
