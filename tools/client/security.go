package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/certs"
	"gregor/broker/security/sasl"
	"gregor/conf"
	"gregor/protocol"
	"gregor/tools/cli"
)

const (
	protocolKey = "security.protocol"
	// diagnosisTimeout is short, as a port that is no broker's may stay silent.
	diagnosisTimeout = 2 * time.Second
)

// security is how a tool's connections are protected.
type security struct {
	credentials *certs.Credentials // nil without TLS
	login       *conf.Login        // nil without SASL
	// patience bounds a dial with its TLS handshake.
	patience time.Duration
}

func readSecurity(cmd *cobra.Command, properties *cli.Properties, patience time.Duration) *security {
	s := &security{patience: patience}
	listener := conf.Listener{Protocol: properties.Choice(protocolKey, "", "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")}
	if listener.Protocol == "" {
		refuseUnprotected(properties)
	}
	if listener.UsesTLS() {
		var err error
		s.credentials, err = loadCredentials(cmd, properties)
		properties.Fail(err)
	}
	if listener.UsesSASL() {
		login, err := conf.ClientLogin(strings.TrimSpace(properties.String("sasl.mechanism", "")), properties.String("sasl.jaas.config", ""), os.Environ())
		s.login = &login
		properties.Fail(err)
	}
	return s
}

// refuseUnprotected keeps a tool from sending in the clear what was meant to be protected, as Kafka's would.
func refuseUnprotected(properties *cli.Properties) {
	const remedy = "but " + protocolKey + " is not set; set it to SSL, SASL_SSL or SASL_PLAINTEXT, or to PLAINTEXT to go without"
	for _, key := range properties.Keys() {
		switch family, _, _ := strings.Cut(strings.ToLower(key), "."); family {
		case "security", "ssl", "sasl":
			if properties.String(key, "") != "" {
				properties.Fail(fmt.Errorf("%q is given, %s", key, remedy))
			}
		}
	}
	for _, server := range conf.SplitList(properties.String("bootstrap.servers", "")) {
		if name, _, named := strings.Cut(strings.ToUpper(server), "://"); named && (strings.Contains(name, "SSL") || strings.Contains(name, "SASL")) {
			properties.Fail(fmt.Errorf("%q names a secured listener, %s", server, remedy))
		}
	}
}

func loadCredentials(cmd *cobra.Command, properties *cli.Properties) (*certs.Credentials, error) {
	given := map[string]string{}
	for _, key := range properties.Keys() {
		if strings.HasPrefix(strings.ToLower(key), "ssl.") {
			given[key] = properties.String(key, "")
		}
	}
	settings, notices, err := conf.ClientTLS(given)
	if err != nil {
		return nil, err
	}
	for _, notice := range notices {
		if notice.Warning {
			cli.Warn(cmd, "%s", notice.Text)
		}
	}
	return certs.Load(settings)
}

func (s *security) options() []kgo.Opt {
	options := []kgo.Opt{kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) { return s.dial(ctx, address) })}
	if s.login != nil {
		options = append(options, kgo.SASL(sasl.Mechanism(*s.login)))
	}
	return options
}

func (s *security) dial(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.patience)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || s.credentials == nil {
		return raw, err
	}
	host, _, _ := net.SplitHostPort(address) // it has been dialled
	conn, err := s.credentials.Client(ctx, raw, host)
	if err != nil {
		_ = raw.Close()
	}
	return conn, err
}

// refusal returns the cause and remedy if err says that the tool and a broker will not have each other, or else nil.
func (s *security) refusal(err error) error {
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return fmt.Errorf("it refused the login of %v; correct the user name and password", s.login)
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return fmt.Errorf("it does not offer %s; set sasl.mechanism to one of its sasl.enabled.mechanisms", s.login.Mechanism)
	case errors.Is(err, kerr.IllegalSaslState):
		return fmt.Errorf("it takes no SASL login; use the port of a SASL listener, or a %s without SASL", protocolKey)
	case s.credentials != nil:
		return s.credentials.Refusal(err)
	}
	return nil
}

// diagnose is refusal that also finds out why a broker hung up, which is all that it does to a client with the wrong protocol.
func (s *security) diagnose(ctx context.Context, address string, err error) error {
	if cause := s.refusal(err); cause != nil || isUnreachable(err) {
		return cause
	}
	ctx, cancel := context.WithTimeout(ctx, diagnosisTimeout)
	defer cancel()
	mechanisms, err := s.askMechanisms(ctx, address)
	if cause := s.refusal(err); cause != nil {
		return cause
	}
	plain := &security{patience: s.patience}
	switch {
	case len(mechanisms) > 0 && s.login == nil:
		return fmt.Errorf("it wants a login; set %s to %s, sasl.mechanism to one of %q, and sasl.jaas.config", protocolKey, s.protocolWithSASL(), mechanisms)
	case err == nil:
	case s.credentials != nil:
		if _, err := plain.askMechanisms(ctx, address); err == nil {
			return certs.ErrNoTLS
		}
	case plain.findsTLS(ctx, address):
		return fmt.Errorf("it speaks TLS; set %s to SSL or SASL_SSL in the client properties", protocolKey)
	}
	return nil
}

func (s *security) protocolWithSASL() string {
	if s.credentials != nil {
		return "SASL_SSL"
	}
	return "SASL_PLAINTEXT"
}

// askMechanisms returns none if the listener has no SASL. It sends no credentials.
func (s *security) askMechanisms(ctx context.Context, address string) ([]string, error) {
	conn, err := s.dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := protocol.NewConn(conn, "gregor-probe").RequestAt(ctx, 0, &kmsg.SASLHandshakeRequest{Mechanism: conf.Plain})
	if err != nil {
		return nil, err
	}
	if handshake := response.(*kmsg.SASLHandshakeResponse); handshake.ErrorCode != kerr.IllegalSaslState.Code {
		return handshake.SupportedMechanisms, nil
	}
	return nil, nil
}

func (s *security) findsTLS(ctx context.Context, address string) bool {
	conn, err := s.dial(ctx, address)
	if err != nil {
		return false
	}
	defer conn.Close()
	return certs.Answers(ctx, conn)
}

// isUnreachable reports that no connection was made, or that nothing came on it.
func isUnreachable(err error) bool {
	op, failed := errors.AsType[*net.OpError](err)
	return failed && op.Op == "dial" || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) || os.IsTimeout(err)
}
