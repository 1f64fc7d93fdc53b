// Package certs turns Kafka's ssl.* settings into TLS configurations, for
// listeners and for those who dial them. It reads PEM, PKCS12 and JKS stores,
// follows their files as they change, and names a client after its certificate.
package certs

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"gregor/conf"
)

// maxStoreBytes is far above a store of every public authority.
const maxStoreBytes = 8 << 20

// read returns a store's content.
func read(store conf.Store) ([]byte, error) {
	if store.Path == "" {
		return []byte(store.PEM), nil
	}
	var content []byte
	file, err := os.Open(store.Path)
	if err == nil {
		defer file.Close()
		content, err = io.ReadAll(io.LimitReader(file, maxStoreBytes+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, blame(store, fmt.Errorf("cannot read it: %w", failure.Err))
	}
	if len(content) > maxStoreBytes {
		return nil, blame(store, fmt.Errorf("it is over %d MiB, and so not a store", maxStoreBytes>>20))
	}
	return content, err
}

// blame puts a store's setting and file before an error.
func blame(store conf.Store, err error) error { return fmt.Errorf("%v: %w", store, err) }

// format reads one kind of store.
type format interface {
	// keys returns each private key with its chain.
	keys(store conf.Store, content []byte) ([]tls.Certificate, error)
	trusted(store conf.Store, content []byte) ([]*x509.Certificate, error)
}

// formatOf goes by content and not by ssl.keystore.type, as Java does between JKS and PKCS12.
func formatOf(content []byte) (format, error) {
	switch {
	case len(content) == 0:
		return nil, errors.New("it is empty")
	case bytes.HasPrefix(content, []byte("\xfe\xed\xfe\xed")):
		return jksFormat{}, nil
	case bytes.HasPrefix(content, []byte("\xce\xce\xce\xce")):
		return nil, errors.New("it is a JCEKS store; convert it with keytool -importkeystore -deststoretype PKCS12")
	case len(content) > 1 && content[0] == 0x30 && content[1] >= 0x80: // a long ASN.1 sequence, which no text starts with
		if _, err := x509.ParseCertificate(content); err == nil {
			return nil, errors.New("it is a certificate in DER form; convert it with openssl x509 -inform der")
		}
		return pkcs12Format{}, nil
	}
	return pemFormat{}, nil
}

// decode runs one of a format's methods.
func decode[T any](store conf.Store, content []byte, method func(format, conf.Store, []byte) ([]T, error)) (found []T, err error) {
	defer func() {
		// The libraries pass lengths from the file to ciphers that panic on a wrong one.
		if recover() != nil {
			found, err = nil, errDamaged
		}
		if err != nil {
			err = blame(store, err)
		}
	}()
	f, err := formatOf(content)
	if err != nil {
		return nil, err
	}
	return method(f, store, content)
}

var (
	errDamaged = errors.New("it is damaged or cut short")
	errNoKey   = errors.New("it holds no private key; a keystore needs the key and its certificate")
	errNoTrust = errors.New("it holds no certificate to trust")
)

func decodeKeys(store conf.Store, content []byte) ([]tls.Certificate, error) {
	keys, err := decode(store, content, format.keys)
	if err == nil && len(keys) == 0 {
		err = blame(store, errNoKey)
	}
	return keys, err
}

func decodeTrust(store conf.Store, content []byte) (*x509.CertPool, error) {
	certificates, err := decode(store, content, format.trusted)
	if err != nil {
		return nil, err
	}
	if len(certificates) == 0 {
		return nil, blame(store, errNoTrust)
	}
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}

// chainOf finds a key's certificate and its issuers, in whatever order they are stored. It also returns the others.
func chainOf(key crypto.PrivateKey, certificates []*x509.Certificate) (own tls.Certificate, others []*x509.Certificate, err error) {
	signer, signs := key.(crypto.Signer)
	if !signs {
		return own, nil, errors.New("its key is of a kind that TLS cannot use; make an RSA, EC or Ed25519 key")
	}
	if len(certificates) == 0 {
		return own, nil, errors.New("it holds a key but no certificate; add the certificate and its chain")
	}
	others = slices.Clone(certificates)
	next := slices.IndexFunc(others, func(c *x509.Certificate) bool {
		public, ok := c.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(signer.Public())
	})
	if next < 0 {
		return own, nil, errors.New("none of its certificates belongs to its key")
	}
	own = tls.Certificate{PrivateKey: key, Leaf: others[next]}
	for next >= 0 {
		last := others[next]
		own.Certificate, others = append(own.Certificate, last.Raw), slices.Delete(others, next, next+1)
		if bytes.Equal(last.RawIssuer, last.RawSubject) {
			break
		}
		next = slices.IndexFunc(others, func(c *x509.Certificate) bool { return bytes.Equal(c.RawSubject, last.RawIssuer) })
	}
	return own, others, nil
}

func parseCertificate(der []byte) (*x509.Certificate, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("a certificate in it cannot be read (%w)", err)
	}
	return certificate, nil
}

// wrongPassword names the setting, which may also be missing.
func wrongPassword(what string, password conf.Password) error {
	if password.Value == "" {
		return fmt.Errorf("%s needs a password; set %s", what, password.Setting)
	}
	return fmt.Errorf("%s does not open with %s", what, password.Setting)
}
