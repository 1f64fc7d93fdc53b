package broker

import (
	"crypto/tls"
	"crypto/x509"

	"gregor/broker/security"
)

// certificates is the keys and trust of the broker's TLS listeners.
type certificates struct{}

// loadCertificates runs before the broker opens anything else.
func (*Broker) loadCertificates() error { return nil }

// close is called on the zero value too.
func (*certificates) close() {}

// serverConfig returns nil for a listener without TLS.
func (*certificates) serverConfig(string) *tls.Config { return nil }

func (*certificates) principal(string, *x509.Certificate) (security.Principal, error) {
	return security.Anonymous, nil
}
