package wire

import (
	"cmp"
	"crypto/sha256"
	"fmt"
)

// Open is the body of POST /open, which answers with a Sandbox.
type Open struct {
	Key    string `json:"key"`
	Prefix string `json:"prefix,omitempty"`
	Create Create `json:"create,omitzero"` // if there is none yet; without a name
}

// KeyName returns the name of the sandbox that a key opens.
func KeyName(key, prefix string) string {
	return fmt.Sprintf("%s-%.8x", cmp.Or(prefix, "key"), sha256.Sum256([]byte(key)))
}
