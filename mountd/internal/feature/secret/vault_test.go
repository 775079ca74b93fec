package secret_test

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/feature/secret"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantSecrets(t *testing.T, v *secret.Vault, owner, want string) {
	t.Helper()
	var got []string
	for _, s := range v.Secrets(owner) {
		got = append(got, fmt.Sprint(s.Name, "=", s.Value(), s.Hosts))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("%q has %q, want %q", owner, got, want)
	}
}

func TestOwners(t *testing.T) {
	v := must(secret.Open(t.TempDir()))
	check(v.Set(secret.All, "A", []string{"a.test"}, []byte("\ufeff shared \r\n\n")))
	check(v.Set("box", "A", []string{"*.b.test:443"}, nil))
	check(v.Set("box", "B", nil, []byte("mine")))
	wantSecrets(t, v, "other", "A=shared[a.test]")
	wantSecrets(t, v, "box", "A=shared[*.b.test:443]")
	check(v.Set("box", "B", []string{"b.test"}, nil))

	env := v.Env("box")
	check(v.Copy("box", "fork"))
	check(v.Set("fork", "B", nil, []byte("forked")))
	wantSecrets(t, v, "box", "A=shared[*.b.test:443] B=mine[b.test]")
	if !reflect.DeepEqual(v.Env("fork"), env) || len(env) != 2 || env[0][2:] == env[1][2:] {
		t.Errorf("the placeholders are %v, and in the fork %v", env, v.Env("fork"))
	}
	check(v.Forget("box"))
	check(v.Remove("fork", "A"))
	wantSecrets(t, v, "box", "A=shared[a.test]")
	wantSecrets(t, v, "fork", "A=shared[a.test] B=forked[b.test]")
	if list := v.List("fork"); !list[0].Shared || list[1].Shared || !list[1].HasValue || list[1].Hosts[0] != "b.test" {
		t.Errorf("List = %v", list)
	}
	if err := v.Remove("fork", "A"); !errors.Is(err, syscall.ENOENT) {
		t.Errorf("removing a shared secret from one sandbox gave %v", err)
	}
}

func TestValuesLastButCannotBeRead(t *testing.T) {
	const value = "the-real-value"
	dir := filepath.Join(t.TempDir(), "secrets")
	v := must(secret.Open(dir))
	check(v.Set("box", "A", []string{"a.test"}, []byte(value)))
	shown := fmt.Sprintf("%+v %#v %v %v", v, v.Secrets("box"), v.List("box"), v.Env("box"))
	for _, entry := range must(os.ReadDir(dir)) {
		shown += string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
		if mode := must(entry.Info()).Mode(); mode != 0o600 {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
	if strings.Contains(shown, value) || strings.Contains(shown, base64.StdEncoding.EncodeToString([]byte(value))) {
		t.Error("the value can be read")
	}
	again := must(secret.Open(dir))
	wantSecrets(t, again, "box", "A="+value+"[a.test]")
	if !bytes.Equal(again.CA(), v.CA()) || again.Env("box")[0] != v.Env("box")[0] {
		t.Error("the CA or the placeholder changed")
	}
}

func TestDamageIsReported(t *testing.T) {
	for name, damage := range map[string]func(dir string) error{
		"no key":        func(dir string) error { return os.Remove(dir + "/key") },
		"a short key":   func(dir string) error { return os.Truncate(dir+"/key", 5) },
		"another key":   func(dir string) error { return os.WriteFile(dir+"/key", make([]byte, 64), 0o600) },
		"a short vault": func(dir string) error { return os.Truncate(dir+"/vault", 5) },
	} {
		dir := t.TempDir()
		must(secret.Open(dir))
		check(damage(dir))
		if _, err := secret.Open(dir); !errors.Is(err, syscall.EIO) {
			t.Errorf("with %s, Open gave %v", name, err)
		}
	}
}

func TestAFailedChangeChangesNothing(t *testing.T) {
	dir := t.TempDir()
	v := must(secret.Open(dir))
	for _, c := range [][3]string{
		{"", "a.test", "hush"}, {"1A", "a.test", "hush"}, {"A=hush", "a.test", "hush"},
		{"A", "*", "hush"}, {"A", "*.com", "hush"}, {"A", "10.0.0.0/8", "hush"}, {"A", "a b", "hush"},
		{"A", "a.test", ""}, {"A", "a.test", "hush\r\nHost: b"}, {"A", "a.test", strings.Repeat("hush", 3000)},
	} {
		if err := v.Set("box", c[0], c[1:2], []byte(c[2])); !errors.Is(err, syscall.EINVAL) || strings.Contains(err.Error(), "hush") {
			t.Errorf("Set(%.20q) = %v", c, err)
		}
	}
	// No file can be renamed onto a folder.
	check(errors.Join(os.RemoveAll(dir+"/vault"), os.Mkdir(dir+"/vault", 0o700)))
	if v.Set("box", "A", []string{"a.test"}, []byte("hush")) == nil || len(v.List("box")) > 0 {
		t.Error("a secret that could not be stored counts")
	}
	// Sandboxes without secrets are forked and removed without the disk.
	check(errors.Join(v.Copy("box", "fork"), v.Forget("box")))
}

func TestCertificates(t *testing.T) {
	v, roots := must(secret.Open(t.TempDir())), x509.NewCertPool()
	roots.AppendCertsFromPEM(v.CA())
	for _, host := range []string{"a.test", "203.0.113.1", strings.Repeat("long.", 30) + "test"} {
		leaf := must(v.Certificate(host)).Leaf
		if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil || leaf.VerifyHostname("b.test") == nil {
			t.Errorf("the certificate for %s: %v", host, err)
		}
	}
}
