package secret

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"harness/mountd/internal/feature/egress"
)

const day = 24 * time.Hour

// An authority signs the certificates that guests see for secrets' hosts.
type authority struct {
	certificate *x509.Certificate
	key         *ecdsa.PrivateKey
	issued      *lru.Cache[string, *tls.Certificate]
}

// newAuthority returns DER. The certificate lives long, because processes in
// old commits go on trusting it.
func newAuthority() (certificate, key []byte, err error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "harness CA " + rand.Text()[:8]},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().AddDate(30, 0, 0),
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:     true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	if certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private); err != nil {
		return nil, nil, err
	}
	key, err = x509.MarshalECPrivateKey(private)
	return certificate, key, err
}

func openAuthority(certificate, key []byte) (a *authority, err error) {
	a = new(authority)
	if a.certificate, err = x509.ParseCertificate(certificate); err != nil {
		return nil, err
	}
	if a.key, err = x509.ParseECPrivateKey(key); err != nil {
		return nil, err
	}
	a.issued, err = lru.New[string, *tls.Certificate](256)
	return a, err
}

// CA returns, as PEM, the certificate that guests must trust.
func (v *Vault) CA() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: v.authority.certificate.Raw})
}

// Certificate returns a server's certificate for a name or an address.
func (v *Vault) Certificate(host string) (*tls.Certificate, error) {
	a := v.authority
	if issued, ok := a.issued.Get(host); ok && time.Until(issued.Leaf.NotAfter) > day {
		return issued, nil
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"harness"}, CommonName: host[:min(len(host), 64)]},
		NotBefore: time.Now().Add(-day), NotAfter: time.Now().Add(30 * day),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	if host == egress.HostName {
		template.IPAddresses = []net.IP{net.ParseIP(egress.HostAddress)}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key.Public(), a.key)
	if err != nil {
		return nil, err
	}
	issued := &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}
	if issued.Leaf, err = x509.ParseCertificate(signed); err != nil {
		return nil, err
	}
	a.issued.Add(host, issued)
	return issued, nil
}
