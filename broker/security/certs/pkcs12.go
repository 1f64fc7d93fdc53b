package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"gregor/conf"
)

type pkcs12Format struct{}

// open returns the store's key, and the certificates that are not part of its chain.
func (pkcs12Format) open(store conf.Store, content []byte) (tls.Certificate, []*x509.Certificate, error) {
	// One password covers both the store and its key.
	key, first, rest, err := pkcs12.DecodeChain(content, cmp.Or(store.Password.Value, store.KeyPassword.Value))
	if err != nil {
		return tls.Certificate{}, nil, explainPKCS12(store, err)
	}
	return chainOf(key, append([]*x509.Certificate{first}, rest...))
}

func (f pkcs12Format) keys(store conf.Store, content []byte) ([]tls.Certificate, error) {
	own, _, err := f.open(store, content)
	return []tls.Certificate{own}, err
}

// trusted takes a keystore too. As in Java, that trusts its key's certificate, and its issuers only if they were imported besides.
func (f pkcs12Format) trusted(store conf.Store, content []byte) ([]*x509.Certificate, error) {
	if certificates, err := pkcs12.DecodeTrustStore(content, store.Password.Value); err == nil {
		return certificates, nil
	}
	own, others, err := f.open(store, content)
	if errors.Is(err, errNoKey) {
		return nil, errors.New("its certificates are not marked as trusted; import them with keytool -importcert, or give them as a PEM file")
	}
	return append(others, own.Leaf), err
}

// explainPKCS12 has to go by the library's words, as most of its errors have no type.
func explainPKCS12(store conf.Store, err error) error {
	switch text := err.Error(); {
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return wrongPassword("it", store.Password)
	case strings.Contains(text, "private key missing"):
		return errNoKey
	case strings.Contains(text, "exactly one key"):
		return errors.New("it holds several keys; keep one with keytool -delete")
	case strings.Contains(text, "data truncated"):
		return errDamaged
	}
	return fmt.Errorf("it cannot be read as PKCS12 (%.200w)", err)
}
