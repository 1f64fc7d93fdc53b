package securitytest

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

// Password protects every PKCS12 and JKS store.
const Password = "open-sesame"

// Format is a value of ssl.keystore.type.
type Format string

// The formats of a store.
const (
	PEM    Format = "PEM"
	PKCS12 Format = "PKCS12"
	JKS    Format = "JKS"
)

// Settings returns the ssl.* settings of a broker or client that is "CN=name" and trusts a. They name PEM files.
func (a *Authority) Settings(name string) map[string]string {
	return map[string]string{
		"ssl.keystore.type": string(PEM), "ssl.keystore.location": File(a.t, a.Issue(name).Keystore(PEM)),
		"ssl.truststore.type": string(PEM), "ssl.truststore.location": File(a.t, a.Truststore(PEM)),
	}
}

// File returns the path of a new file with this content.
func File(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "store")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// KeyPEM returns the key, unencrypted.
func (id *Identity) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: id.pkcs8()})
}

// ChainPEM returns the certificates.
func (id *Identity) ChainPEM() []byte { return encodePEM(id.Chain) }

func (id *Identity) pkcs8() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(id.Key)
	must(id.t, err)
	return der
}

// Keystore returns the content of a store with the key and its chain.
func (id *Identity) Keystore(format Format) []byte {
	id.t.Helper()
	switch format {
	case PKCS12:
		content, err := pkcs12.Modern.Encode(id.Key, id.Certificate(), id.Chain[1:], Password)
		must(id.t, err)
		return content
	case JKS:
		entry := keystore.PrivateKeyEntry{PrivateKey: id.pkcs8()}
		for _, certificate := range id.Chain {
			entry.CertificateChain = append(entry.CertificateChain, jksCertificate(certificate))
		}
		store := keystore.New()
		must(id.t, store.SetPrivateKeyEntry("key", entry, []byte(Password)))
		return encodeJKS(id.t, store)
	}
	return append(id.KeyPEM(), id.ChainPEM()...)
}

// Truststore returns the content of a store that trusts a and the others.
func (a *Authority) Truststore(format Format, others ...*Authority) []byte {
	a.t.Helper()
	certificates := []*x509.Certificate{a.Certificate()}
	for _, other := range others {
		certificates = append(certificates, other.Certificate())
	}
	switch format {
	case PKCS12:
		content, err := pkcs12.Modern.EncodeTrustStore(certificates, Password)
		must(a.t, err)
		return content
	case JKS:
		store := keystore.New()
		for i, certificate := range certificates {
			must(a.t, store.SetTrustedCertificateEntry(strconv.Itoa(i), keystore.TrustedCertificateEntry{Certificate: jksCertificate(certificate)}))
		}
		return encodeJKS(a.t, store)
	}
	return encodePEM(certificates)
}

func encodePEM(certificates []*x509.Certificate) (content []byte) {
	for _, certificate := range certificates {
		content = append(content, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return content
}

func jksCertificate(certificate *x509.Certificate) keystore.Certificate {
	return keystore.Certificate{Type: "X.509", Content: certificate.Raw}
}

func encodeJKS(t testing.TB, store keystore.KeyStore) []byte {
	var content bytes.Buffer
	must(t, store.Store(&content, []byte(Password)))
	return content.Bytes()
}
