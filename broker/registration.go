package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/certs"
	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// expiryMargin allows for ZooKeeper ending sessions only on its ticks.
	expiryMargin = 3 * time.Second
	// kafkaSessionTimeout is Apache Kafka's default since 2.5.
	kafkaSessionTimeout = 18 * time.Second
	probeTimeout        = time.Second
)

// registration returns what the broker says of itself in ZooKeeper.
func (b *Broker) registration() zkclient.Broker {
	self := zkclient.Broker{ID: b.settings.ID, Rack: b.settings.Rack}
	for _, l := range b.settings.AdvertisedListeners {
		self.Endpoints = append(self.Endpoints, endpointOf(l))
	}
	for _, dir := range b.logs.Identities() {
		if !dir.DiskID.IsZero() {
			self.DiskIDs = append(self.DiskIDs, dir.DiskID)
		}
	}
	return self
}

// awaitVacancy checks that no live broker stands in the way of this one's
// first registration. A broker that may just have died gets the time for its
// session to expire. This broker's own previous life is evicted, so that its
// leaders move without waiting for this one's recovery.
func (b *Broker) awaitVacancy(ctx context.Context, session *zkclient.Session) error {
	registered, err := session.Brokers(ctx)
	if err != nil {
		return err
	}
	self := b.registration()
	for _, other := range registered {
		patience := b.settings.ZooKeeper.SessionTimeout + expiryMargin
		var obstacle error
		switch shared := sharedAddress(self, other); {
		case !other.IsGregor():
			obstacle = fmt.Errorf("broker %d at %s is Apache Kafka, and Gregor cannot run in one cluster with it: stop every Kafka broker first, or use another ZooKeeper chroot", other.ID, addressOf(other))
			if patience = max(patience, kafkaSessionTimeout+expiryMargin); shared == "" && b.answers(ctx, other) {
				patience = probeTimeout
			}
		case other.ID == self.ID:
			// The disk is locked by this process and the port is its own or shut, so that life is over.
			if slices.ContainsFunc(self.DiskIDs, func(id zkclient.UUID) bool { return slices.Contains(other.DiskIDs, id) }) &&
				(shared != "" || errors.Is(b.probe(ctx, other), syscall.ECONNREFUSED)) {
				if _, err := session.Evict(ctx, other, self.ID); err != nil {
					return err
				}
				continue
			}
			obstacle = idInUse(other)
		case shared != "":
			obstacle = fmt.Errorf("broker %d already advertises %s: set advertised.listeners to this broker's own address, such as %s", other.ID, shared, b.suggestedListener())
		case b.advertisesLoopback() && isOnAnotherHost(ctx, other):
			return fmt.Errorf("this broker would advertise %s, which broker %d at %s cannot reach: set listeners and advertised.listeners to %s",
				b.describeListeners(), other.ID, addressOf(other), b.suggestedListener())
		default:
			continue
		}
		if !b.expires(ctx, session, other, patience) {
			return cmp.Or(session.Err(), obstacle)
		}
		return b.awaitVacancy(ctx, session) // the others may have been replaced meanwhile too
	}
	return nil
}

func idInUse(other zkclient.Broker) error {
	return fmt.Errorf("broker id %d is in use by the broker at %s: stop that one, or give this one another broker.id", other.ID, addressOf(other))
}

func (b *Broker) expires(ctx context.Context, session *zkclient.Session, other zkclient.Broker, patience time.Duration) bool {
	if patience > 0 {
		b.logger.Infof("Waiting up to %v in case broker %d at %s has died and its ZooKeeper session is about to expire", patience, other.ID, addressOf(other))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return session.AwaitDeregistration(ctx, other.ID, other.Epoch) == nil
}

func addressOf(broker zkclient.Broker) string {
	if len(broker.Endpoints) == 0 {
		return "no address"
	}
	return broker.Endpoints[0].Address()
}

// sharedAddress returns an address that both brokers advertise, if there is one.
func sharedAddress(a, b zkclient.Broker) string {
	for _, mine := range a.Endpoints {
		for _, theirs := range b.Endpoints {
			if strings.EqualFold(mine.Address(), theirs.Address()) {
				return mine.Address()
			}
		}
	}
	return ""
}

// probe returns nil if something accepts connections where a broker said it would.
func (b *Broker) probe(ctx context.Context, other zkclient.Broker) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := b.options.Dial(ctx, "tcp", addressOf(other))
	if err != nil {
		return err
	}
	return conn.Close()
}

// answers reports whether a broker serves where it said it would. An open port
// is not enough: the Gregor that succeeds a killed Kafka holds its port while it waits.
func (b *Broker) answers(ctx context.Context, other zkclient.Broker) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	raw, err := b.options.Dial(ctx, "tcp", addressOf(other))
	if err != nil {
		return false
	}
	defer raw.Close()
	if (conf.Listener{Protocol: other.Endpoints[0].SecurityProtocol}).UsesTLS() {
		return certs.Answers(ctx, raw)
	}
	_, err = protocol.NewConn(raw, "broker-probe").RequestAt(ctx, 0, kmsg.NewPtrApiVersionsRequest()) // which needs no login
	return err == nil
}

func (b *Broker) interBrokerEndpoint() zkclient.Endpoint { return endpointOf(b.interBrokerListener()) }

func (b *Broker) advertisesLoopback() bool {
	host := b.interBrokerEndpoint().Host
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func (b *Broker) suggestedListener() string {
	endpoint := b.interBrokerEndpoint()
	endpoint.Host, _ = os.Hostname()
	return endpoint.Listener + "://" + endpoint.Address()
}

// isOnAnotherHost reports whether a broker's address is known, and is none of this machine's.
func isOnAnotherHost(ctx context.Context, other zkclient.Broker) bool {
	host, _, _ := net.SplitHostPort(addressOf(other))
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	theirs, lookupErr := net.DefaultResolver.LookupIP(ctx, "ip", host)
	ours, err := net.InterfaceAddrs()
	return lookupErr == nil && err == nil && !slices.ContainsFunc(theirs, func(ip net.IP) bool {
		return ip.IsLoopback() || slices.ContainsFunc(ours, func(addr net.Addr) bool {
			network, ok := addr.(*net.IPNet)
			return ok && network.IP.Equal(ip)
		})
	})
}
