package zkclient

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
)

const plaintext = "PLAINTEXT"

// Endpoint is an address that a broker advertises.
type Endpoint struct {
	Listener string
	// SecurityProtocol is PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL.
	SecurityProtocol string
	Host             string
	Port             int32
}

// Address returns host:port.
func (e Endpoint) Address() string { return net.JoinHostPort(e.Host, decimal(e.Port)) }

// Broker is a broker's registration.
type Broker struct {
	ID        int32
	Endpoints []Endpoint
	Rack      string
	// DiskIDs identify the broker's log dirs. It is nil only for Apache Kafka.
	DiskIDs []UUID
	// Spared says that the broker was lately evicted while alive, so only its session's timeout may judge it.
	Spared bool

	// Drained says that the broker is being removed. It is one of its settings, and only admin.NoteDrained fills it in.
	Drained bool

	// Epoch is the zxid that created the registration; it grows with each one.
	Epoch int64
	// Session is the id of the session that owns the registration.
	Session int64

	version int32
}

// IsGregor tells a Gregor broker from an Apache Kafka one.
func (b Broker) IsGregor() bool { return b.DiskIDs != nil }

// Endpoint returns the broker's endpoint for a listener name.
func (b Broker) Endpoint(listener string) (Endpoint, bool) {
	for _, endpoint := range b.Endpoints {
		if strings.EqualFold(endpoint.Listener, listener) {
			return endpoint, true
		}
	}
	return Endpoint{}, false
}

type brokerJSON struct {
	Protocols map[string]string `json:"listener_security_protocol_map"`
	Endpoints []string          `json:"endpoints"`
	Rack      string            `json:"rack,omitempty"`
	JMXPort   int32             `json:"jmx_port"`
	Host      *string           `json:"host"`
	Timestamp string            `json:"timestamp"`
	Port      int32             `json:"port"`
	Version   int               `json:"version"`
	DiskIDs   []UUID            `json:"gregor_disk_ids"`
	Spared    bool              `json:"gregor_spared,omitempty"`
	// Evicted is only in the permanent copy.
	Evicted *Eviction `json:"gregor_evicted,omitempty"`
}

func timestamp() string { return strconv.FormatInt(time.Now().UnixMilli(), 10) }

func encodeBroker(b Broker) []byte { return encode(storedBroker(b)) }

func storedBroker(b Broker) brokerJSON {
	stored := brokerJSON{
		Protocols: map[string]string{}, Rack: b.Rack, JMXPort: -1, Timestamp: timestamp(), Port: -1, Version: 4,
		DiskIDs: append([]UUID{}, b.DiskIDs...), Spared: b.Spared,
	}
	for _, endpoint := range b.Endpoints {
		stored.Protocols[endpoint.Listener] = endpoint.SecurityProtocol
		stored.Endpoints = append(stored.Endpoints, endpoint.Listener+"://"+endpoint.Address())
		// The oldest clients read only host and port, and speak only plaintext.
		if stored.Host == nil && endpoint.SecurityProtocol == plaintext {
			stored.Host, stored.Port = &endpoint.Host, endpoint.Port
		}
	}
	return stored
}

// decodeBroker returns the id, epoch and owner even of a malformed registration.
func decodeBroker(id int32, n node) (Broker, error) {
	b := Broker{ID: id, Epoch: n.stat.Czxid, Session: n.stat.EphemeralOwner, version: n.stat.Version}
	var stored brokerJSON
	if err := n.decode(&stored); err != nil {
		return b, err
	}
	b.Rack, b.DiskIDs, b.Spared = stored.Rack, stored.DiskIDs, stored.Spared
	for _, text := range stored.Endpoints {
		endpoint, err := parseEndpoint(text, stored.Protocols)
		if err != nil {
			return b, n.malformed("endpoint %q: %w", text, err)
		}
		b.Endpoints = append(b.Endpoints, endpoint)
	}
	if len(b.Endpoints) == 0 {
		if stored.Host == nil {
			return b, n.malformed("it has no endpoint")
		}
		b.Endpoints = []Endpoint{{plaintext, plaintext, *stored.Host, stored.Port}}
	}
	return b, nil
}

func parseEndpoint(text string, protocols map[string]string) (Endpoint, error) {
	listener, address, _ := strings.Cut(text, "://")
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return Endpoint{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return Endpoint{}, err
	}
	protocol, mapped := protocols[listener]
	if !mapped {
		protocol = listener // as before listeners had names
	}
	return Endpoint{listener, protocol, host, int32(port)}, nil
}

// Broker returns one registration, or ErrNotFound.
func (s *Session) Broker(ctx context.Context, id int32) (Broker, error) {
	return readBroker(ctx, s, id)
}

// Brokers returns the live brokers in order of id. A malformed registration is
// logged and left out.
func (s *Session) Brokers(ctx context.Context) ([]Broker, error) { return s.readBrokers(ctx, s) }

// Brokers is Session.Brokers with a watch.
func (w *Watcher) Brokers(ctx context.Context) ([]Broker, error) {
	return w.session.readBrokers(ctx, w)
}

// KnownBrokerIDs returns, in order, every Gregor broker that has ever registered.
func (s *Session) KnownBrokerIDs(ctx context.Context) ([]int32, error) {
	return s.readIDs(ctx, s, knownBrokersPath)
}

func readBroker(ctx context.Context, from reader, id int32) (Broker, error) {
	n, err := from.get(ctx, brokerPath(id))
	if err != nil {
		return Broker{}, err
	}
	return decodeBroker(id, n)
}

func (s *Session) readBrokers(ctx context.Context, from reader) ([]Broker, error) {
	ids, err := s.readIDs(ctx, from, brokerIDsPath)
	if err != nil {
		return nil, err
	}
	batch, err := readEach(ctx, ids, func(ctx context.Context, id int32) (Broker, error) {
		return readBroker(ctx, from, id)
	})
	if err != nil {
		return nil, err
	}
	var brokers []Broker
	for _, id := range ids {
		if broker, found := batch.Found[id]; found {
			brokers = append(brokers, broker)
		} else if err := batch.Unreadable[id]; err != nil {
			s.log.WithError(err).Warn("Ignoring a broker's registration")
		}
	}
	return brokers, nil
}

func (s *Session) readIDs(ctx context.Context, from reader, parent string) ([]int32, error) {
	names, err := from.children(ctx, parent)
	if err != nil {
		return nil, err
	}
	var ids []int32
	for _, name := range names {
		id, err := parseIndex(name)
		if err != nil {
			s.log.WithError(err).WithField("parent", parent).Warn("Ignoring a znode that is not named by a broker id")
			continue
		}
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids, nil
}

// parseIndex reads a broker id or partition number, in its one spelling.
func parseIndex(text string) (int32, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || decimal(int32(n)) != text {
		return 0, fmt.Errorf("%q is not a number from 0 up", text)
	}
	return int32(n), nil
}
