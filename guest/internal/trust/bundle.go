package trust

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // OpenSSL names files by it
	"encoding/binary"
	"encoding/pem"
	"errors"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"
)

// An authority is the certificate to trust.
type authority struct {
	der, pem    []byte
	name        []byte
	subjectHash uint32 // by which OpenSSL finds it in a folder
}

// parseAuthority reads one whose subject is a single name in ASCII, as the
// daemon's is. crypto/x509 would make init much larger.
func parseAuthority(text []byte) (*authority, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("the certificate to trust is not PEM")
	}
	var kind, name cryptobyte.String
	s, tag := cryptobyte.String(block.Bytes), asn1.Tag(0)
	ok := enter(&s, asn1.SEQUENCE, asn1.SEQUENCE) &&
		s.SkipOptionalASN1(explicit) && s.SkipASN1(asn1.INTEGER) && // version, serial number
		s.SkipASN1(asn1.SEQUENCE) && s.SkipASN1(asn1.SEQUENCE) && s.SkipASN1(asn1.SEQUENCE) && // algorithm, issuer, validity
		enter(&s, asn1.SEQUENCE, asn1.SET, asn1.SEQUENCE) &&
		s.ReadASN1Element(&kind, asn1.OBJECT_IDENTIFIER) && s.ReadAnyASN1(&name, &tag)
	if !ok {
		return nil, errors.New("the certificate to trust is malformed")
	}
	sum := sha1.Sum(wrap(asn1.SET, wrap(asn1.SEQUENCE, kind, wrap(asn1.UTF8String, bytes.ToLower(name))))) //nolint:gosec // as above
	return &authority{der: block.Bytes, pem: pem.EncodeToMemory(block), name: name, subjectHash: binary.LittleEndian.Uint32(sum[:])}, nil
}

// mark is the first line of its digits, which has its random serial number.
func (ca *authority) mark() []byte { return bytes.SplitN(ca.pem, []byte("\n"), 3)[1] }

// addToBundle leaves the last line unfinished if it was, so that this can be undone.
func addToBundle(data []byte, ca *authority) ([]byte, error) {
	switch {
	case bytes.Contains(data, ca.mark()):
		return data, nil
	case len(data) > 0 && data[len(data)-1] != '\n':
		return slices.Concat(data, []byte("\n"), bytes.TrimSpace(ca.pem)), nil
	}
	return slices.Concat(data, ca.pem), nil
}

func removeFromBundle(data []byte, ca *authority) ([]byte, error) {
	for {
		at := bytes.Index(data, ca.mark())
		if at < 0 {
			return data, nil
		}
		start, last := bytes.LastIndex(data[:at], []byte("-----BEGIN ")), bytes.Index(data[at:], []byte("-----END "))
		if start < 0 || last < 0 {
			return data, nil
		}
		// What follows on an unfinished last line is the user's.
		before := data[:start]
		_, after, _ := bytes.Cut(data[at+last:], []byte("CERTIFICATE-----"))
		after, finished := bytes.CutPrefix(bytes.TrimPrefix(after, []byte("\r")), []byte("\n"))
		if !finished {
			before = bytes.TrimSuffix(before, []byte("\n"))
		}
		// p11-kit gives each certificate a title and an empty line.
		if untitled, titled := bytes.CutSuffix(before, slices.Concat([]byte("# "), ca.name, []byte("\n"))); titled {
			before, after = untitled, bytes.TrimPrefix(after, []byte("\n"))
		}
		data = slices.Concat(before, after)
	}
}
