package certs

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"golang.org/x/text/encoding/charmap"

	"gregor/conf"
)

type jksFormat struct{}

// open, like Java, takes a store without its password, which guards only against changes.
func (jksFormat) open(store conf.Store, content []byte) (keystore.KeyStore, error) {
	entries := keystore.New(keystore.WithOrderedAliases(), keystore.WithCaseExactAliases())
	switch err := entries.Load(bytes.NewReader(content), jksPassword(store.Password)); {
	case err == nil:
	case err.Error() != "got invalid digest":
		return entries, errDamaged
	case store.Password.Value != "":
		return entries, wrongPassword("it", store.Password)
	}
	return entries, nil
}

// jksPassword gives the library a byte for each of Java's characters.
func jksPassword(password conf.Password) []byte {
	latin1, _ := charmap.ISO8859_1.NewEncoder().Bytes([]byte(password.Value)) // any other is a wrong password
	return latin1
}

func (f jksFormat) keys(store conf.Store, content []byte) (keys []tls.Certificate, err error) {
	entries, err := f.open(store, content)
	if err != nil {
		return nil, err
	}
	password := store.KeyPassword
	if password.Value == "" {
		password.Value = store.Password.Value
	}
	for _, alias := range entries.Aliases() {
		if !entries.IsPrivateKeyEntry(alias) {
			continue
		}
		entry, err := entries.GetPrivateKeyEntry(alias, jksPassword(password))
		if err != nil {
			return nil, wrongPassword(fmt.Sprintf("its key %q", alias), store.KeyPassword)
		}
		key, err := x509.ParsePKCS8PrivateKey(entry.PrivateKey)
		if err != nil {
			return nil, errUnreadableKey
		}
		certificates, err := jksCertificates(entry.CertificateChain)
		if err != nil {
			return nil, err
		}
		own, _, err := chainOf(key, certificates)
		if err != nil {
			return nil, err
		}
		keys = append(keys, own)
	}
	return keys, nil
}

// trusted includes the certificate of each key, as Java does.
func (f jksFormat) trusted(store conf.Store, content []byte) ([]*x509.Certificate, error) {
	entries, err := f.open(store, content)
	if err != nil {
		return nil, err
	}
	var stored []keystore.Certificate
	for _, alias := range entries.Aliases() {
		if entry, err := entries.GetTrustedCertificateEntry(alias); err == nil {
			stored = append(stored, entry.Certificate)
		} else if chain, _ := entries.GetPrivateKeyEntryCertificateChain(alias); len(chain) > 0 {
			stored = append(stored, chain[0])
		}
	}
	return jksCertificates(stored)
}

func jksCertificates(stored []keystore.Certificate) (certificates []*x509.Certificate, err error) {
	certificates = make([]*x509.Certificate, len(stored))
	for i := range stored {
		if certificates[i], err = parseCertificate(stored[i].Content); err != nil {
			return nil, err
		}
	}
	return certificates, nil
}
