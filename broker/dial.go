package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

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
	if own := b.interBrokerEndpoint(); endpoint.SecurityProtocol != own.SecurityProtocol {
		return nil, b.refused(address, fmt.Errorf("its listener %s is %s, and this broker's is %s; give all brokers the same listener.security.protocol.map",
			own.Listener, endpoint.SecurityProtocol, own.SecurityProtocol))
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
	if own := b.interBrokerEndpoint(); address == own.Address() {
		route = b.bound(own.Listener).String()
	}
	raw, err := b.options.Dial(ctx, "tcp", route)
	if err != nil {
		return nil, err
	}
	conn, err := b.startTLS(ctx, raw, address)
	if err == nil {
		conn, err = b.logIn(ctx, conn, address)
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return conn, nil
}

func (b *Broker) startTLS(ctx context.Context, raw net.Conn, address string) (net.Conn, error) {
	listener := b.certificates.byListener[b.settings.InterBrokerListener]
	if listener == nil {
		return raw, nil
	}
	credentials := listener.Credentials()
	host, _, _ := net.SplitHostPort(address) // it has been dialled
	conn, err := credentials.Client(ctx, raw, host)
	if err == nil {
		err = greet(ctx, conn) // to learn whether this broker's certificate was accepted
	}
	if cause := credentials.Refusal(err); cause != nil {
		err = b.refused(address, cause)
	}
	return conn, err
}

func (b *Broker) logIn(ctx context.Context, conn net.Conn, address string) (net.Conn, error) {
	if !(conf.Listener{Protocol: b.interBrokerEndpoint().SecurityProtocol}).UsesSASL() {
		return conn, nil
	}
	conn, err := sasl.Authenticate(ctx, conn, b.settings.SASL.InterBroker)
	switch {
	case errors.Is(err, protocol.UnsupportedSASLMechanism):
		err = b.refused(address, fmt.Errorf("%w; add sasl.mechanism.inter.broker.protocol to every broker's sasl.enabled.mechanisms", err))
	case errors.Is(err, protocol.SASLAuthenticationFailed):
		remedy := "create that user with kafka-configs.sh --zookeeper"
		if b.settings.SASL.InterBroker.Mechanism == conf.Plain {
			remedy = "list that user in every broker's JAAS configuration"
		}
		err = b.refused(address, fmt.Errorf("%w; correct username and password in this broker's JAAS configuration, or %s", err, remedy))
	}
	return conn, err
}

// greet makes a request that needs no login.
func greet(ctx context.Context, conn net.Conn) error {
	_, err := protocol.NewConn(conn, "broker-probe").RequestAt(ctx, 0, kmsg.NewPtrApiVersionsRequest())
	return err
}

// refused logs a cause that no retry will cure, since those who dial retry quietly, and returns it.
func (b *Broker) refused(address string, cause error) error {
	if b.refusals.isNews(address) {
		b.logger.Errorf("Cannot authenticate with the broker at %s: %v", address, cause)
	}
	return fmt.Errorf("cannot authenticate with %s: %w", address, cause)
}

// refusalLog lets each broker's refusal be logged once a minute.
type refusalLog struct {
	mu     sync.Mutex
	logged map[string]time.Time // by address
}

func (l *refusalLog) isNews(address string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.logged[address]) < time.Minute {
		return false
	}
	if l.logged == nil {
		l.logged = map[string]time.Time{}
	}
	l.logged[address] = time.Now()
	return true
}
