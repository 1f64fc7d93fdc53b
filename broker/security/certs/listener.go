package certs

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/broker/security"
	"gregor/conf"
)

// Listener is the credentials of one of a broker's listeners, as its files last had them.
type Listener struct {
	settings    conf.ListenerTLS
	interBroker bool
	logger      logrus.FieldLogger
	current     atomic.Pointer[Credentials]

	keystore, truststore watchedStore
}

// NewListener reads a listener's stores. On the inter-broker listener they must also let a broker accept itself.
func NewListener(settings conf.ListenerTLS, interBroker bool, logger logrus.FieldLogger) (*Listener, error) {
	l := &Listener{settings: settings, interBroker: interBroker, logger: logger}
	l.keystore.Store, l.truststore.Store = settings.Keystore, settings.Truststore
	c := &Credentials{settings: settings.TLS}
	var err error
	if c.keys, l.keystore.inUse, err = load(settings.Keystore, decodeKeys); err != nil {
		return nil, err
	}
	if c.trust, l.truststore.inUse, err = load(settings.Truststore, decodeTrust); err != nil {
		return nil, err
	}
	if err := l.checkInterBroker(c); err != nil {
		return nil, err
	}
	if err := checkDates(c.keys); err != nil {
		logger.Warnf("Clients will refuse %v: %v", settings.Keystore, err)
	}
	l.current.Store(c)
	return l, nil
}

// Credentials returns those in use now.
func (l *Listener) Credentials() *Credentials { return l.current.Load() }

// ServerConfig returns a configuration that gives each handshake the credentials of its moment.
func (l *Listener) ServerConfig() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := l.Credentials()
		config := c.config()
		config.ClientAuth, config.ClientCAs = l.settings.ClientAuth, c.trust
		// A resumed session would outlive the trust and the certificate that it was made with.
		config.SessionTicketsDisabled = true
		config.VerifyConnection = l.verifyName
		return config, nil
	}}
}

// verifyName refuses a client that has no name while an alert can still tell it so.
func (l *Listener) verifyName(state tls.ConnectionState) (err error) {
	if len(state.PeerCertificates) > 0 {
		_, err = l.Principal(state.PeerCertificates[0])
	}
	return err
}

// Principal names the client that showed a certificate. It is anonymous without one, or where SASL is to name it.
func (l *Listener) Principal(certificate *x509.Certificate) (security.Principal, error) {
	if certificate == nil || l.settings.PrincipalRules == nil {
		return security.Anonymous, nil
	}
	name, err := l.settings.PrincipalRules.Name(Subject(certificate))
	if err != nil {
		return "", err
	}
	return security.User(name), nil
}

// OwnPrincipal names a client that shows the listener's own certificate, if it is asked for one.
func (l *Listener) OwnPrincipal() security.Principal {
	own, err := l.Principal(l.Credentials().keys[0].Leaf)
	if err != nil || l.settings.ClientAuth == tls.NoClientCert {
		return security.Anonymous
	}
	return own
}

// checkInterBroker makes sure that brokers with these credentials could reach each other, host names aside.
func (l *Listener) checkInterBroker(c *Credentials) error {
	if !l.interBroker {
		return nil
	}
	var first error
	for _, key := range c.keys {
		err := l.checkOwnKey(c, key)
		if err == nil {
			return nil
		} else if first == nil {
			first = err
		}
	}
	return blame(l.settings.Keystore, fmt.Errorf("brokers could not reach each other: %w", first))
}

func (l *Listener) checkOwnKey(c *Credentials, key tls.Certificate) error {
	chain, err := x509.ParseCertificates(slices.Concat(key.Certificate...))
	if err != nil {
		return err
	}
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if l.settings.ClientAuth != tls.NoClientCert {
		if _, err := l.Principal(key.Leaf); err != nil {
			return err
		}
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	for _, usage := range usages {
		if err := c.verifyChain(chain, usage); err != nil {
			return fmt.Errorf("the certificate %w", err)
		}
	}
	return nil
}

// checkDates is content if one of the keys can be used now.
func checkDates(keys []tls.Certificate) error {
	now := time.Now()
	if slices.ContainsFunc(keys, func(k tls.Certificate) bool { return !now.Before(k.Leaf.NotBefore) && !now.After(k.Leaf.NotAfter) }) {
		return nil
	}
	return fmt.Errorf("its certificate is valid only from %s", validity(keys[0].Leaf))
}
