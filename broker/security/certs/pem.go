package certs

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gregor/conf"
)

type pemFormat struct{}

type pemBlock struct {
	label string
	der   []byte
}

// pemPattern stands in for encoding/pem, which needs the line breaks that a
// properties file drops, and passes over a damaged block in silence.
var pemPattern = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END ([A-Z0-9 ]+)-----`)

var strayBoundary = regexp.MustCompile(`-(BEGIN|END) `)

func pemBlocks(content []byte) ([]pemBlock, error) {
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(content))
	if err != nil {
		return nil, err
	}
	if strayBoundary.MatchString(pemPattern.ReplaceAllString(text, "")) {
		return nil, fmt.Errorf("%w: its BEGIN and END lines do not pair up", errDamaged)
	}
	var blocks []pemBlock
	for _, match := range pemPattern.FindAllStringSubmatch(text, -1) {
		// A variable or a flag may hold its line breaks as a backslash and an n.
		label, body := match[1], strings.ReplaceAll(match[2], `\n`, "")
		if strings.Contains(body, "Proc-Type:") {
			return nil, errors.New("its key is encrypted in OpenSSL's old way; convert it with openssl pkcs8 -topk8")
		}
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(body), ""))
		if err != nil || label != match[3] {
			return nil, fmt.Errorf("%w: block %d (%s) is not base64 up to its END line", errDamaged, len(blocks)+1, label)
		}
		blocks = append(blocks, pemBlock{label, der})
	}
	if len(blocks) == 0 {
		return nil, errors.New("it is not PEM, PKCS12 or JKS")
	}
	return blocks, nil
}

func pemCertificates(blocks []pemBlock) (certificates []*x509.Certificate, err error) {
	for _, block := range blocks {
		if block.label == "CERTIFICATE" {
			certificate, err := parseCertificate(block.der)
			if err != nil {
				return nil, err
			}
			certificates = append(certificates, certificate)
		}
	}
	return certificates, nil
}

func (pemFormat) trusted(_ conf.Store, content []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(content)
	if err != nil {
		return nil, err
	}
	return pemCertificates(blocks)
}

func (pemFormat) keys(store conf.Store, content []byte) (keys []tls.Certificate, err error) {
	blocks, err := pemBlocks(content)
	if err != nil {
		return nil, err
	}
	certificates, err := pemCertificates(blocks)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if !strings.HasSuffix(block.label, "PRIVATE KEY") {
			continue
		}
		key, err := pemKey(block, store.KeyPassword)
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

func pemKey(block pemBlock, password conf.Password) (key crypto.PrivateKey, err error) {
	switch block.label {
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(block.der, password)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(block.der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(block.der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(block.der)
	}
	if err != nil {
		return nil, errUnreadableKey
	}
	return key, nil
}

// errUnreadableKey leaves out the parser's words, which may quote the key.
var errUnreadableKey = errors.New("its key is damaged, or is not an RSA, EC or Ed25519 key")
