package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security"
	"gregor/broker/security/certs"
	"gregor/broker/security/sasl"
	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// dialBroker connects to a registered broker.
func (b *Broker) dialBroker(ctx context.Context, to zkclient.Broker) (net.Conn, error) {
	address, err := b.interBrokerAddress(to)
	if err != nil {
		return nil, err
	}
	endpoint, _ := to.Endpoint(b.settings.InterBrokerListener)
	if own := b.interBrokerListener(); endpoint.SecurityProtocol != own.Protocol {
		return nil, b.refused(address, fmt.Errorf("its listener %s is %s, and this broker's is %s; give all brokers the same listener.security.protocol.map",
			own.Name, endpoint.SecurityProtocol, own.Protocol))
	}
	return b.dialAddress(ctx, address)
}

func (b *Broker) interBrokerAddress(of zkclient.Broker) (string, error) {
	endpoint, ok := of.Endpoint(b.settings.InterBrokerListener)
	if !ok {
		return "", fmt.Errorf("broker %d has no listener named %s", of.ID, b.settings.InterBrokerListener)
	}
	return endpoint.Address(), nil
}

// dialAddress makes every connection that carries requests to a broker, with the TLS and SASL of the inter-broker
// listener. A broker reaches itself directly: behind a port mapping, what it advertises works only from outside.
func (b *Broker) dialAddress(ctx context.Context, address string) (net.Conn, error) {
	route := address
	if own := b.interBrokerListener(); address == own.Address() {
		route = b.bound(own.Name).String()
	}
	raw, err := b.options.Dial(ctx, "tcp", route)
	if err != nil {
		return nil, err
	}
	var credentials *certs.Credentials
	if listener := b.certificates.byListener[b.settings.InterBrokerListener]; listener != nil {
		credentials = listener.Credentials()
	}
	conn, err := b.secure(ctx, raw, address, credentials)
	if err == nil {
		return conn, nil
	}
	_ = raw.Close()
	if cause := b.explainRefusal(err, credentials); cause != nil {
		return nil, b.refused(address, cause)
	}
	return nil, err
}

func (b *Broker) secure(ctx context.Context, conn net.Conn, address string, credentials *certs.Credentials) (_ net.Conn, err error) {
	listener := b.interBrokerListener()
	if listener.UsesTLS() {
		host, _, _ := net.SplitHostPort(address) // it has been dialled
		if conn, err = credentials.Client(ctx, conn, host); err != nil {
			return nil, err
		}
	}
	if listener.UsesSASL() {
		if conn, err = sasl.Authenticate(ctx, conn, b.settings.SASL.InterBroker); err != nil {
			return nil, err
		}
	}
	if listener.UsesTLS() || listener.UsesSASL() || b.settings.Authorizer.Enabled {
		err = checkWelcome(ctx, conn)
	}
	return conn, err
}

// checkWelcome makes an empty request that only brokers may, so that every
// kind of refusal shows here. With TLS 1.3 even a certificate's comes only now.
func checkWelcome(ctx context.Context, conn net.Conn) error {
	answer, err := protocol.NewConn(conn, "broker-probe").RequestAt(ctx, protocol.CheckTransactionVersion, kmsg.NewPtrAddPartitionsToTxnRequest())
	if err != nil {
		return err
	}
	return protocol.ErrorFor(answer.(*kmsg.AddPartitionsToTxnResponse).ErrorCode)
}

// explainRefusal returns the cause and remedy if one broker will not have the other, and nil for any other error.
func (b *Broker) explainRefusal(err error, credentials *certs.Credentials) error {
	switch {
	case errors.Is(err, protocol.ClusterAuthorizationFailed):
		own, remedy := b.ownPrincipal(), "add that principal to super.users on every broker, or give it an ACL with kafka-acls.sh --zookeeper"
		if own == security.Anonymous {
			remedy = "give the inter-broker listener SASL or ssl.client.auth=required, and add the brokers' principal to super.users"
		}
		return fmt.Errorf("it does not allow ClusterAction to %s; %s", own, remedy)
	case errors.Is(err, protocol.UnsupportedSASLMechanism):
		return fmt.Errorf("%w; add sasl.mechanism.inter.broker.protocol to every broker's sasl.enabled.mechanisms", err)
	case errors.Is(err, protocol.SASLAuthenticationFailed):
		remedy := "create that user with kafka-configs.sh --zookeeper"
		if b.settings.SASL.InterBroker.Mechanism == conf.Plain {
			remedy = "list that user in every broker's JAAS configuration"
		}
		return fmt.Errorf("%w; correct username and password in this broker's JAAS configuration, or %s", err, remedy)
	case credentials != nil:
		return credentials.Refusal(err)
	}
	return nil
}

// ownPrincipal returns who this broker is to another with the same settings.
func (b *Broker) ownPrincipal() security.Principal {
	listener := b.interBrokerListener()
	switch {
	case listener.UsesSASL():
		return security.User(b.settings.SASL.InterBroker.Username)
	case listener.UsesTLS():
		return b.certificates.byListener[listener.Name].OwnPrincipal()
	}
	return security.Anonymous
}

// refused logs a cause that no retry will cure, since those who dial retry quietly, and returns it.
func (b *Broker) refused(address string, cause error) error {
	if b.refusals.isNews(address, cause) {
		b.logger.Errorf("Cannot work with the broker at %s: %v", address, cause)
	}
	return fmt.Errorf("cannot work with the broker at %s: %w", address, cause)
}

// refusalLog lets a refusal be logged once a minute, and another of the same broker after a second.
type refusalLog struct {
	mu   sync.Mutex
	last map[string]loggedRefusal // by address
}

type loggedRefusal struct {
	cause string
	at    time.Time
}

func (l *refusalLog) isNews(address string, cause error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.last[address]
	if since := time.Since(last.at); since < time.Second || since < time.Minute && last.cause == cause.Error() {
		return false
	}
	if l.last == nil {
		l.last = map[string]loggedRefusal{}
	}
	l.last[address] = loggedRefusal{cause.Error(), time.Now()}
	return true
}
