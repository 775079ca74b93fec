package trust

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1" //nolint:gosec // the format has it
	"crypto/sha256"
	"hash"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

const explicit = asn1.Tag(0xa0) // [0]

// Object identifiers, encoded.
const (
	oidData        = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01"
	oidCertBag     = "\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x03"
	oidX509        = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01"
	oidName        = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x09\x14"
	oidJavaTrusted = "\x06\x0c\x60\x86\x48\x01\x86\xf9\x66\xad\xca\x7b\x01\x01"
	oidAnyUsage    = "\x06\x04\x55\x1d\x25\x00"
	oidSHA1        = "\x06\x05\x2b\x0e\x03\x02\x1a"
	oidSHA256      = "\x06\x09\x60\x86\x48\x01\x65\x03\x04\x02\x01"
)

// editPKCS12 edits the last part that is not encrypted. Java reads its cacerts
// with no password, so that is where the certificates are.
func editPKCS12(data []byte, ca *authority, edit entryEdit) ([]byte, error) {
	outer := elementsOf(data) // a version, the content, and perhaps its signature
	if len(outer) < 2 {
		return nil, errUnknownStore
	}
	signed := openData(outer[1])
	parts := elementsOf(signed)
	for i, part := range slices.Backward(parts) {
		bags := elementsOf(openData(part))
		if bags == nil {
			continue
		}
		parts[i] = wrapData(wrap(asn1.SEQUENCE, edit(bags, certificateBag(ca))...))
		edited := wrap(asn1.SEQUENCE, parts...)
		outer[1] = wrapData(edited)
		if len(outer) > 2 {
			outer[2] = signAgain(outer[2], signed, edited)
			if outer[2] == nil {
				break
			}
		}
		return wrap(asn1.SEQUENCE, outer...), nil
	}
	return nil, errUnknownStore
}

func certificateBag(ca *authority) []byte {
	const bmpString = asn1.Tag(30)
	return wrap(asn1.SEQUENCE, []byte(oidCertBag),
		wrap(explicit, wrap(asn1.SEQUENCE, []byte(oidX509), wrap(explicit, wrap(asn1.OCTET_STRING, ca.der)))),
		wrap(asn1.SET,
			wrap(asn1.SEQUENCE, []byte(oidJavaTrusted), wrap(asn1.SET, []byte(oidAnyUsage))),
			wrap(asn1.SEQUENCE, []byte(oidName), wrap(asn1.SET, wrap(bmpString, wide(alias))))))
}

// signAgain returns nil unless the usual password has signed old.
func signAgain(signature, old, edited []byte) []byte {
	const maxRounds = 1 << 20
	var digest, algorithm, sum, salt cryptobyte.String
	s, rounds := cryptobyte.String(signature), 1
	ok := enter(&s, asn1.SEQUENCE) && s.ReadASN1(&digest, asn1.SEQUENCE) &&
		digest.ReadASN1(&algorithm, asn1.SEQUENCE) && digest.ReadASN1(&sum, asn1.OCTET_STRING) &&
		s.ReadASN1(&salt, asn1.OCTET_STRING) && (s.Empty() || s.ReadASN1Integer(&rounds))
	newHash := sha256.New
	if bytes.HasPrefix(algorithm, []byte(oidSHA1)) {
		newHash = sha1.New
	} else if !bytes.HasPrefix(algorithm, []byte(oidSHA256)) {
		return nil
	}
	if !ok || len(salt) == 0 || rounds > maxRounds {
		return nil
	}
	key := signingKey(newHash(), salt, rounds)
	sign := func(data []byte) []byte {
		mac := hmac.New(newHash, key)
		mac.Write(data)
		return mac.Sum(nil)
	}
	if !bytes.Equal(sum, sign(old)) {
		return nil
	}
	return bytes.Replace(signature, sum, sign(edited), 1)
}

// signingKey follows appendix B of RFC 7292, for a key as long as the hash.
func signingKey(h hash.Hash, salt []byte, rounds int) (key []byte) {
	const forSigning = 3
	for _, part := range [][]byte{{forSigning}, salt, wide(password + "\x00")} {
		size := (len(part) + h.BlockSize() - 1) / h.BlockSize() * h.BlockSize()
		key = append(key, bytes.Repeat(part, h.BlockSize())[:size]...)
	}
	for range rounds {
		h.Reset()
		h.Write(key)
		key = h.Sum(key[:0])
	}
	return key
}

// enter steps into the first element, which has the first tag, and so on.
func enter(s *cryptobyte.String, tags ...asn1.Tag) bool {
	for _, tag := range tags {
		var inner cryptobyte.String
		if !s.ReadASN1(&inner, tag) {
			return false
		}
		*s = inner
	}
	return true
}

// elementsOf returns nil for anything but one whole sequence.
func elementsOf(sequence cryptobyte.String) [][]byte {
	var s, element cryptobyte.String
	if !sequence.ReadASN1(&s, asn1.SEQUENCE) || !sequence.Empty() {
		return nil
	}
	elements := [][]byte{}
	for !s.Empty() {
		if !s.ReadAnyASN1Element(&element, nil) {
			return nil
		}
		elements = append(elements, element)
	}
	return elements
}

func wrap(tag asn1.Tag, parts ...[]byte) []byte {
	var b cryptobyte.Builder
	b.AddASN1(tag, func(b *cryptobyte.Builder) { b.AddBytes(slices.Concat(parts...)) })
	return b.BytesOrPanic()
}

func wrapData(data []byte) []byte {
	return wrap(asn1.SEQUENCE, []byte(oidData), wrap(explicit, wrap(asn1.OCTET_STRING, data)))
}

// openData returns nil for what wrapData could not have made, such as an encrypted part.
func openData(wrapped []byte) []byte {
	s := cryptobyte.String(wrapped)
	if enter(&s, asn1.SEQUENCE) && s.Skip(len(oidData)) && enter(&s, explicit, asn1.OCTET_STRING) && bytes.Equal(wrapped, wrapData(s)) {
		return s
	}
	return nil
}
