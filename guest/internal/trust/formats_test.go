package trust

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"pgregory.net/rapid"
	"software.sslmate.com/src/go-pkcs12"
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

func newAuthority(name string) *authority {
	public, key, err := ed25519.GenerateKey(nil)
	check(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, key))
	return must(parseAuthority(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}

func TestTheSubjectsHashIsOpenSSLs(t *testing.T) {
	ca := newAuthority("harness CA AB3DEF7H")
	command := exec.CommandContext(t.Context(), "openssl", "x509", "-noout", "-subject_hash")
	command.Stdin = bytes.NewReader(ca.pem)
	if got, want := fmt.Sprintf("%08x\n", ca.subjectHash), string(must(command.Output())); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAddingToABundleIsUndoneExactly(t *testing.T) {
	ca, other := newAuthority("ours"), string(newAuthority("theirs").pem)
	rapid.Check(t, func(t *rapid.T) {
		bundle := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{other, strings.TrimSpace(other) + "\r\n", "\n", "# note\n"})).Draw(t, "parts"), "")
		if rapid.Bool().Draw(t, "unfinished") {
			bundle += strings.TrimSpace(other)
		}
		added := must(addToBundle([]byte(bundle), ca))
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(added)
		_, err := must(x509.ParseCertificate(ca.der)).Verify(x509.VerifyOptions{Roots: pool, CurrentTime: time.Time{}.Add(1)})
		if errors.As(err, new(x509.UnknownAuthorityError)) || !bytes.Contains(added, ca.mark()) || !bytes.Equal(must(addToBundle(added, ca)), added) {
			t.Fatalf("%q became %q: %v", bundle, added, err)
		}
		if removed := must(removeFromBundle(added, ca)); string(removed) != bundle {
			t.Fatalf("%q came back as %q", bundle, removed)
		}
		more := rapid.SampledFrom([]string{other, "\n" + other, "# mine\n"}).Draw(t, "more")
		if removed := must(removeFromBundle(append(added, more...), ca)); string(removed) != bundle+more {
			t.Fatalf("%q and %q came back as %q", bundle, more, removed)
		}
	})
	if got := must(removeFromBundle([]byte(other+"\n# ours\n"+string(ca.pem)+"\n"+other), ca)); string(got) != other+"\n"+other {
		t.Errorf("a titled bundle became %q", got)
	}
}

func jksOf(password string, cas ...*authority) []byte {
	store, out := keystore.New(keystore.WithOrderedAliases()), new(bytes.Buffer)
	for _, ca := range cas {
		certificate := keystore.Certificate{Type: "X.509", Content: ca.der}
		check(store.SetTrustedCertificateEntry(string(ca.name), keystore.TrustedCertificateEntry{Certificate: certificate}))
	}
	check(store.SetPrivateKeyEntry("key", keystore.PrivateKeyEntry{
		PrivateKey: []byte("key"), CertificateChain: []keystore.Certificate{{Type: "X.509", Content: []byte("chain")}},
	}, []byte(password)))
	check(store.Store(out, []byte(password)))
	return out.Bytes()
}

func inJKS(data []byte) (certificates [][]byte) {
	store := keystore.New(keystore.WithOrderedAliases())
	check(store.Load(bytes.NewReader(data), []byte(password)))
	for _, name := range store.Aliases() {
		if entry, err := store.GetTrustedCertificateEntry(name); err == nil {
			certificates = append(certificates, entry.Certificate.Content)
		}
	}
	return certificates
}

func pkcs12Of(encoder *pkcs12.Encoder, password string, cas ...*authority) []byte {
	var certificates []*x509.Certificate
	for _, ca := range cas {
		certificates = append(certificates, must(x509.ParseCertificate(ca.der)))
	}
	return must(encoder.EncodeTrustStore(certificates, password))
}

func inPKCS12(data []byte) (certificates [][]byte) {
	for _, certificate := range must(pkcs12.DecodeTrustStore(data, "")) {
		certificates = append(certificates, certificate.Raw)
	}
	return certificates
}

func TestKeystores(t *testing.T) {
	ca, first, last := newAuthority("ours"), newAuthority("a"), newAuthority("z")
	for name, kind := range map[string]struct {
		of func(...*authority) []byte
		in func([]byte) [][]byte
	}{
		"JKS":    {func(cas ...*authority) []byte { return jksOf(password, cas...) }, inJKS},
		"PKCS12": {func(cas ...*authority) []byte { return pkcs12Of(pkcs12.Passwordless, "", cas...) }, inPKCS12},
	} {
		store := kind.of(first)
		added := must(addToKeystore(store, ca))
		if !slices.EqualFunc(kind.in(added), [][]byte{first.der, ca.der}, bytes.Equal) || !bytes.Equal(must(addToKeystore(added, ca)), added) {
			t.Errorf("%s does not have it once", name)
		}
		if !bytes.Equal(must(removeFromKeystore(added, ca)), store) {
			t.Errorf("%s did not come back as it was", name)
		}
		rewritten := must(removeFromKeystore(kind.of(first, ca, last), ca))
		if !slices.EqualFunc(kind.in(rewritten), [][]byte{first.der, last.der}, bytes.Equal) {
			t.Errorf("%s, as another program wrote it, has the wrong certificates left", name)
		}
	}
	for _, store := range [][]byte{nil, jksOf("another", first), pkcs12Of(pkcs12.Modern, password, first), ca.pem} {
		if _, err := addToKeystore(store, ca); !errors.Is(err, errUnknownStore) {
			t.Errorf("%.20q gave %v", store, err)
		}
	}
}

func TestASignedPKCS12IsSignedAgain(t *testing.T) {
	ca, other := newAuthority("ours"), newAuthority("theirs")
	openssl := func(input []byte, args string) []byte {
		command := exec.CommandContext(t.Context(), "openssl", strings.Fields("pkcs12 -nokeys "+args)...)
		command.Stdin = bytes.NewReader(input)
		return must(command.Output())
	}
	for _, digest := range []string{"sha1", "sha256"} {
		store := openssl(other.pem, "-export -certpbe NONE -passout pass:changeit -macalg "+digest)
		added := must(addToKeystore(store, ca))
		if listed := openssl(added, "-passin pass:changeit"); !bytes.Contains(listed, ca.pem) || !bytes.Contains(listed, other.pem) {
			t.Errorf("with %s it has %s", digest, listed)
		}
		if !bytes.Equal(must(removeFromKeystore(added, ca)), store) {
			t.Errorf("with %s it did not come back as it was", digest)
		}
	}
	if _, err := addToKeystore(openssl(other.pem, "-export -certpbe NONE -passout pass:another"), ca); !errors.Is(err, errUnknownStore) {
		t.Errorf("another password gave %v", err)
	}
}

func FuzzKeystores(f *testing.F) {
	ca, other := newAuthority("ours"), newAuthority("theirs")
	f.Add(jksOf(password, other))
	f.Add(pkcs12Of(pkcs12.Passwordless, "", other))
	f.Add([]byte(jksStart + "\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, store []byte) {
		if added, err := addToKeystore(store, ca); err == nil && !bytes.Equal(must(removeFromKeystore(added, ca)), store) {
			t.Fatalf("%q did not come back as it was", store)
		}
	})
}
