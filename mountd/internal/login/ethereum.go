package login

import (
	"encoding/hex"
	"fmt"
	"strings"
	"syscall"

	"github.com/decred/dcrd/dcrec/secp256k1/v4/ecdsa"
	"golang.org/x/crypto/sha3"

	"harness/fs"
)

// An Address names an Ethereum account.
type Address [20]byte

// ParseAddress reads 0x and 40 hex digits, in any case.
func ParseAddress(text string) (Address, error) {
	raw, err := decodeHex(text)
	if err != nil || len(raw) != len(Address{}) {
		return Address{}, fs.Errorf(syscall.EINVAL, "%.50q is not an address; give 0x and 40 hex digits", text)
	}
	return Address(raw), nil
}

func (a Address) String() string { return "0x" + hex.EncodeToString(a[:]) }

func decodeHex(text string) ([]byte, error) {
	return hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"))
}

func keccak(data []byte) []byte {
	hash := sha3.NewLegacyKeccak256()
	hash.Write(data)
	return hash.Sum(nil)
}

// A signature is a recovery code, r and s: the order that secp256k1 wants.
type signature [65]byte

// parseSignature reads Ethereum's r, s and v. Wallets give v as 27 or 28, and
// some hardware as 0 or 1.
func parseSignature(text string) (signature, error) {
	raw, err := decodeHex(text)
	if err != nil || len(raw) != len(signature{}) {
		return signature{}, fs.Errorf(syscall.EINVAL, "signature must be 65 bytes in hex")
	}
	v := raw[64]
	if v < 2 {
		v += 27
	}
	if v != 27 && v != 28 {
		return signature{}, fs.Errorf(syscall.EINVAL, "signature ends in %d, and must end in 27, 28, 0 or 1", raw[64])
	}
	return signature(append([]byte{v}, raw[:64]...)), nil
}

// digest is what EIP-191 has a wallet sign for a personal message.
func digest(message string) []byte {
	return keccak(fmt.Appendf(nil, "\x19Ethereum Signed Message:\n%d%s", len(message), message))
}

func (s signature) signer(message string) (Address, error) {
	key, _, err := ecdsa.RecoverCompact(s[:], digest(message))
	if err != nil {
		return Address{}, err
	}
	return Address(keccak(key.SerializeUncompressed()[1:])[12:]), nil
}
