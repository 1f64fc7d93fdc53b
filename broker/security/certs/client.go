package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"gregor/conf"
)

// Credentials is what one end of a connection shows and trusts. It never changes.
type Credentials struct {
	settings conf.TLS
	keys     []tls.Certificate
	trust    *x509.CertPool // nil for the system's authorities
}

// Load reads the stores that the settings name.
func Load(settings conf.TLS) (*Credentials, error) {
	c := &Credentials{settings: settings}
	var err error
	if c.keys, _, err = load(settings.Keystore, decodeKeys); err != nil {
		return nil, err
	}
	if c.trust, _, err = load(settings.Truststore, decodeTrust); err != nil {
		return nil, err
	}
	return c, nil
}

func load[T any](store conf.Store, decode func(conf.Store, []byte) (T, error)) (decoded T, content []byte, err error) {
	if !store.IsSet() {
		return decoded, nil, nil
	}
	if content, err = read(store); err == nil {
		decoded, err = decode(store, content)
	}
	return decoded, content, err
}

func (c *Credentials) config() *tls.Config {
	return &tls.Config{
		Certificates: c.keys, MinVersion: c.settings.MinVersion, MaxVersion: c.settings.MaxVersion, CipherSuites: c.settings.CipherSuites,
		// Small first records help a browser to start drawing. A Kafka frame is of no use until it is whole.
		DynamicRecordSizingDisabled: true,
	}
}

// Client does the handshake on a connection to host. With TLS 1.3, only the
// first read shows whether the server has accepted the client's certificate.
func (c *Credentials) Client(ctx context.Context, conn net.Conn, host string) (net.Conn, error) {
	config := c.config()
	config.ServerName = host
	config.InsecureSkipVerify = true // verifyServer does it, by Java's rules for host names
	config.VerifyConnection = func(state tls.ConnectionState) error { return c.verifyServer(state.PeerCertificates, host) }
	config.GetClientCertificate = c.chooseKey
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, err
	}
	return secured, nil
}

// chooseKey shows a key even if the server has not listed its issuer: a refusal is plainer than being let in as anonymous.
func (c *Credentials) chooseKey(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
	if len(c.keys) == 0 {
		return new(tls.Certificate), nil
	}
	fitting := slices.IndexFunc(c.keys, func(key tls.Certificate) bool { return request.SupportsCertificate(&key) == nil })
	return &c.keys[max(fitting, 0)], nil
}

// distrust is why a server's certificate was not accepted, with the remedy.
type distrust struct{ error }

func (c *Credentials) verifyServer(chain []*x509.Certificate, host string) error {
	leaf := chain[0]
	if err := c.verifyChain(chain, x509.ExtKeyUsageServerAuth); err != nil {
		return distrust{fmt.Errorf("its certificate %w", err)}
	}
	if c.settings.AnyHost || namesHost(leaf, host) {
		return nil
	}
	return distrust{fmt.Errorf("its certificate is for %q and not for %q; use one of those names, or add this one to the certificate's subjectAltName",
		hostNames(leaf), host)}
}

// verifyChain's error goes on from "the certificate".
func (c *Credentials) verifyChain(chain []*x509.Certificate, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: c.trust, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, issuer := range chain[1:] {
		options.Intermediates.AddCert(issuer)
	}
	leaf := chain[0]
	_, err := leaf.Verify(options)
	if err == nil {
		return nil
	}
	problem := fmt.Sprintf("is not valid (%v); replace it", err)
	_, unknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, noSystemRoots := errors.AsType[x509.SystemRootsError](err)
	switch invalid, _ := errors.AsType[x509.CertificateInvalidError](err); {
	case leaf.SignatureAlgorithm == x509.SHA1WithRSA || leaf.SignatureAlgorithm == x509.ECDSAWithSHA1:
		problem = "is signed with SHA-1, which is not safe; have it signed with SHA-256"
	case unknown && c.trust != nil:
		problem = fmt.Sprintf("is issued by %q, whom %v does not trust; add that authority's certificate there", leaf.Issuer, c.settings.Truststore)
	case unknown || noSystemRoots:
		problem = fmt.Sprintf("is issued by %q, whom this system does not trust; set ssl.truststore.location to that authority's certificate", leaf.Issuer)
	case invalid.Reason == x509.Expired:
		problem = fmt.Sprintf("has expired or is not valid yet: that of %q runs from %s; renew it, or correct the clock", invalid.Cert.Subject, validity(invalid.Cert))
	case invalid.Reason == x509.IncompatibleUsage:
		problem = "has an extendedKeyUsage that forbids this use; a broker's needs serverAuth, and clientAuth to show it to other brokers"
	}
	return fmt.Errorf("%q %s", Subject(leaf), problem)
}

func validity(certificate *x509.Certificate) string {
	return certificate.NotBefore.Format(time.RFC3339) + " to " + certificate.NotAfter.Format(time.RFC3339)
}

// namesHost falls back on the common name of a certificate without DNS names, as Java does and Go no longer will.
func namesHost(certificate *x509.Certificate, host string) bool {
	if len(certificate.DNSNames) == 0 {
		certificate = &x509.Certificate{DNSNames: []string{certificate.Subject.CommonName}, IPAddresses: certificate.IPAddresses}
	}
	return certificate.VerifyHostname(host) == nil
}

// altNames returns the hosts in a certificate's subjectAltName.
func altNames(certificate *x509.Certificate) (names []string) {
	for _, ip := range certificate.IPAddresses {
		names = append(names, ip.String())
	}
	return append(names, certificate.DNSNames...)
}

func hostNames(certificate *x509.Certificate) []string {
	if name := certificate.Subject.CommonName; len(certificate.DNSNames) == 0 && net.ParseIP(name) == nil {
		return append(altNames(certificate), name)
	}
	return altNames(certificate)
}

// ErrNoTLS is the refusal of a server that speaks something else.
var ErrNoTLS = errors.New("it does not speak TLS; use the port of a TLS listener, or a security protocol without SSL")

// Refusal returns the cause and remedy if err, from a handshake or the first request
// after it, says that one end will not have the other. It returns nil for any other error.
func (c *Credentials) Refusal(err error) error {
	if cause, ok := errors.AsType[distrust](err); ok {
		return cause
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return ErrNoTLS
	}
	alert, ok := remoteAlert(err)
	switch aboutCertificate := strings.Contains(alert, "certificate"); {
	case !ok:
		return nil
	case aboutCertificate && len(c.keys) == 0:
		return errors.New("it asks for a client certificate; set ssl.keystore.location")
	case aboutCertificate:
		return fmt.Errorf("it does not accept the certificate %q of %v (%s); see its log, and that its truststore holds the issuer",
			Subject(c.keys[0].Leaf), c.settings.Keystore, alert)
	}
	return fmt.Errorf("it refused the TLS handshake (%s); check ssl.enabled.protocols and ssl.cipher.suites, and whether it asks for a client certificate", alert)
}

func remoteAlert(err error) (string, bool) {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "remote error" {
		return strings.TrimPrefix(op.Err.Error(), "tls: "), true
	}
	return "", false
}

// Answers reports whether the other end of conn speaks TLS, whoever it is. Nothing is sent but a handshake.
func Answers(ctx context.Context, conn net.Conn) bool {
	trustingNobody := &Credentials{trust: x509.NewCertPool()}
	_, err := trustingNobody.Client(ctx, conn, "")
	_, distrusted := errors.AsType[distrust](err)
	_, refused := remoteAlert(err)
	return distrusted || refused
}
