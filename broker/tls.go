package broker

import (
	"crypto/tls"
	"crypto/x509"
	"sync"
	"time"

	"gregor/broker/security"
	"gregor/broker/security/certs"
)

// reloadInterval is the time between looks at the stores' files. A change is taken up at the second.
const reloadInterval = time.Second

// certificates is the keys and trust of the broker's TLS listeners.
type certificates struct {
	byListener map[string]*certs.Listener
	reloading  sync.WaitGroup
}

// loadCertificates runs before the broker opens anything else.
func (b *Broker) loadCertificates() error {
	b.certificates.byListener = map[string]*certs.Listener{}
	for _, l := range b.settings.Listeners {
		if !l.UsesTLS() {
			continue
		}
		loaded, err := certs.NewListener(b.settings.SSL[l.Name], l.Name == b.settings.InterBrokerListener, b.logger.WithField("listener", l.Name))
		if err != nil {
			return err
		}
		b.certificates.byListener[l.Name] = loaded
		b.certificates.reloading.Go(func() {
			for pause(b.life, reloadInterval) {
				loaded.Reload()
			}
		})
	}
	return nil
}

// close is called once the broker's life has ended, on the zero value too.
func (c *certificates) close() { c.reloading.Wait() }

// serverConfig returns nil for a listener without TLS.
func (c *certificates) serverConfig(listener string) *tls.Config {
	if l := c.byListener[listener]; l != nil {
		return l.ServerConfig()
	}
	return nil
}

func (c *certificates) principal(listener string, certificate *x509.Certificate) (security.Principal, error) {
	if l := c.byListener[listener]; l != nil {
		return l.Principal(certificate)
	}
	return security.Anonymous, nil
}
