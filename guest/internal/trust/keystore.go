package trust

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // the format has it
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/crypto/cryptobyte"
)

const (
	// alias is the one that Debian's tools would give it.
	alias    = "debian:" + ownName + ".pem"
	password = "changeit" // of every cacerts that nobody has changed
	jksStart = "\xfe\xed\xfe\xed\x00\x00\x00\x02"
)

var errUnknownStore = errors.New("it is not a Java keystore with the usual password, so Java will not trust the hosts of secrets")

// An entryEdit returns the entries that a keystore is to have. Each is as it is in the file.
type entryEdit func(entries [][]byte, own []byte) [][]byte

func addToKeystore(data []byte, ca *authority) ([]byte, error) {
	if bytes.Contains(data, ca.der) {
		return data, nil
	}
	return editKeystore(data, ca, func(entries [][]byte, own []byte) [][]byte { return append(entries, own) })
}

func removeFromKeystore(data []byte, ca *authority) ([]byte, error) {
	if !bytes.Contains(data, ca.der) {
		return data, nil
	}
	return editKeystore(data, ca, func(entries [][]byte, _ []byte) [][]byte {
		return slices.DeleteFunc(entries, func(entry []byte) bool { return bytes.Contains(entry, ca.der) })
	})
}

func editKeystore(data []byte, ca *authority, edit entryEdit) ([]byte, error) {
	if bytes.HasPrefix(data, []byte(jksStart)) {
		return editJKS(data, ca, edit)
	}
	return editPKCS12(data, ca, edit)
}

// The kinds of entry in a JKS.
const (
	jksKey         = 1
	jksCertificate = 2
)

func editJKS(data []byte, ca *authority, edit entryEdit) ([]byte, error) {
	s := cryptobyte.String(data[len(jksStart):])
	var count uint32
	var entries [][]byte
	for ok := s.ReadUint32(&count); ok && len(entries) < int(count); {
		start := s
		ok = skipJKSEntry(&s)
		entries = append(entries, start[:len(start)-len(s)])
	}
	if len(entries) != int(count) || !bytes.Equal(s, jksSum(data[:len(data)-len(s)])) {
		return nil, errUnknownStore
	}
	var own cryptobyte.Builder
	addText := func(text string) {
		own.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes([]byte(text)) })
	}
	own.AddUint32(jksCertificate)
	addText(alias)
	own.AddUint64(0) // its date; with the same bytes each time, a frozen reader notices nothing
	addText("X.509")
	own.AddUint32LengthPrefixed(func(b *cryptobyte.Builder) { b.AddBytes(ca.der) })

	entries = edit(entries, own.BytesOrPanic())
	edited := append(binary.BigEndian.AppendUint32([]byte(jksStart), uint32(len(entries))), slices.Concat(entries...)...)
	return append(edited, jksSum(edited)...), nil
}

func skipJKSEntry(s *cryptobyte.String) bool {
	var kind, size uint32
	var text cryptobyte.String
	skipBytes := func() bool { return s.ReadUint32(&size) && s.Skip(int(size)) }
	certificates := uint32(1)
	ok := s.ReadUint32(&kind) && s.ReadUint16LengthPrefixed(&text) && s.Skip(8) &&
		(kind == jksCertificate || kind == jksKey && skipBytes() && s.ReadUint32(&certificates))
	for ; ok && certificates > 0; certificates-- {
		ok = s.ReadUint16LengthPrefixed(&text) && skipBytes()
	}
	return ok
}

func jksSum(data []byte) []byte {
	sum := sha1.New() //nolint:gosec // as above
	sum.Write(append(wide(password), "Mighty Aphrodite"...))
	sum.Write(data)
	return sum.Sum(nil)
}

// wide returns ASCII as UTF-16.
func wide(text string) (encoded []byte) {
	for _, b := range []byte(text) {
		encoded = append(encoded, 0, b)
	}
	return encoded
}
