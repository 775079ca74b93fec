package trust

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"harness/guest/internal/protocol"
)

const aloneName = "ca.pem"

// A variable names certificates to a program.
type variable struct {
	name, file string
	needed     bool // by programs that have roots of their own, and read no store
}

func (s *Stores) variables() []variable {
	bundle := filepath.Join(s.runDir, protocol.BundleLink)
	return []variable{
		{"SSL_CERT_FILE", bundle, true},
		{"REQUESTS_CA_BUNDLE", bundle, true},
		{"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", bundle, true},
		{"NODE_EXTRA_CA_CERTS", filepath.Join(s.runDir, aloneName), true},
		{"CURL_CA_BUNDLE", bundle, false},
		{"GIT_SSL_CAINFO", bundle, false},
		{"PIP_CERT", bundle, false},
	}
}

func lookUp(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// environ sets each variable. One that names a file of the user's gets a copy
// of that file, with the certificate added.
func (s *Stores) environ(given []string) (env []string, err error) {
	env = slices.Clone(given)
	for _, v := range s.variables() {
		own := lookUp(given, v.name)
		// The variable that a program falls back on must not be outranked by one that was unset.
		if own == "" && v.name == "PIP_CERT" {
			own = lookUp(given, "REQUESTS_CA_BUNDLE")
		} else if own == "" && v.name == "CURL_CA_BUNDLE" {
			own = lookUp(given, "SSL_CERT_FILE")
		}
		if own != "" {
			var copyErr error
			v.file, copyErr = s.withAuthority(own)
			err = errors.Join(err, copyErr)
		}
		env = slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, v.name+"=") })
		env = append(env, v.name+"="+v.file)
	}
	return env, err
}

// withAuthority returns the name of a bundle that has what this one has, and the
// certificate. A file that is not on the disk is left to the program.
func (s *Stores) withAuthority(name string) (string, error) {
	data, info, err := s.disk.read(name)
	if err != nil || !filepath.IsAbs(name) {
		return name, nil //nolint:nilerr // the program says what is wrong with it
	}
	more, _ := addToBundle(data, s.ca) // it can't fail
	if len(more) == len(data) {
		return name, nil
	}
	copied := filepath.Join(s.runDir, fmt.Sprintf("%.8x.pem", sha256.Sum256([]byte(name))))
	if old, _ := os.ReadFile(copied); bytes.Equal(old, more) {
		return copied, nil
	}
	// It may hold a key too, so it has the same readers.
	if err := replaceFile(copied, more, info); err != nil {
		return name, err
	}
	return copied, nil
}

// renewCopies changes the certificate in the files that running programs may have been told of.
func (s *Stores) renewCopies(old *authority) error {
	if old == nil && s.ca == nil {
		return nil
	}
	err := errors.Join(os.MkdirAll(s.runDir, 0o755), writeFile(filepath.Join(s.runDir, aloneName), nil, 0o644))
	copies, _ := filepath.Glob(filepath.Join(s.runDir, "*.pem")) // the pattern is well formed
	for _, name := range copies {
		data, readErr := os.ReadFile(name)
		if old != nil {
			data, _ = removeFromBundle(data, old) // neither can fail
		}
		if s.ca != nil {
			data, _ = addToBundle(data, s.ca)
		}
		if readErr == nil {
			err = errors.Join(err, os.WriteFile(name, data, 0))
		}
	}
	return err
}

// linkBundle points the variables at the guest's own bundle, so that they trust
// what the user adds to it. No name means that it has none.
func (s *Stores) linkBundle(name string) error {
	target := s.fallback
	if name != "" {
		target = filepath.Join(s.disk.dir, name)
	}
	if target == s.linked {
		return nil
	}
	link := filepath.Join(s.runDir, protocol.BundleLink)
	if err := errors.Join(os.Symlink(target, link+".new"), os.Rename(link+".new", link)); err != nil {
		return err
	}
	s.linked = target
	return nil
}
