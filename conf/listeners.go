package conf

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const (
	plaintext = "PLAINTEXT"

	protocolMapKey         = "listener.security.protocol.map"
	interBrokerNameKey     = "inter.broker.listener.name"
	interBrokerProtocolKey = "security.inter.broker.protocol"
)

var listenerSettings = []setting{
	{name: "listeners", kind: listenerList,
		doc: "Addresses to listen on. An empty host means every interface, and port 0 a free port. When unset, host.name and port apply."},
	{name: "advertised.listeners", kind: listenerList,
		doc: "Addresses that clients are told to use. When unset, those of listeners, with this machine's host name for an empty host or 0.0.0.0."},
	{name: protocolMapKey, kind: protocolMap, def: "PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
		doc: "Security protocol of each listener name."},
	{name: interBrokerNameKey, kind: word,
		doc: "Listener on which brokers reach each other. When unset, the one named as security.inter.broker.protocol."},
	{name: interBrokerProtocolKey, kind: securityProtocol, def: plaintext,
		doc: "Listener on which brokers reach each other, where listeners are named after their protocols."},
	{name: "host.name", kind: hostOnly,
		doc: "Host to listen on when listeners is unset. By default every interface, or localhost with the embedded ZooKeeper."},
	{name: "port", kind: portNumber, def: "9092",
		doc: "Port to listen on when listeners is unset."},
	{name: "advertised.host.name", kind: hostOnly,
		doc: "Host to advertise for the inter-broker listener when advertised.listeners is unset."},
	{name: "advertised.port", kind: portNumber,
		doc: "Port to advertise for the inter-broker listener when advertised.listeners is unset."},
}

// Listener is a named address on which a broker is reached.
type Listener struct {
	Name     string // in upper case
	Protocol string // the security protocol
	Host     string // empty means every interface or, when advertised, this machine's host name
	Port     int    // 0 means a free port or, when advertised, the one that was bound
}

// UsesTLS reports whether the protocol is SSL or SASL_SSL.
func (l Listener) UsesTLS() bool { return strings.HasSuffix(l.Protocol, "SSL") }

// UsesSASL reports whether clients must log in.
func (l Listener) UsesSASL() bool { return strings.HasPrefix(l.Protocol, "SASL_") }

// Address returns host:port.
func (l Listener) Address() string { return joinHostPort(l.Host, l.Port) }

// String returns the listener as it is written in the settings.
func (l Listener) String() string { return l.Name + "://" + l.Address() }

var (
	securityProtocol = oneOf(plaintext, "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	listenerList     = checkedBy("NAME://host:port, with commas between", parseListeners).optional()
	protocolMap      = checkedBy("NAME:PROTOCOL, with commas between", parseProtocolMap).optional()

	listenerName = regexp.MustCompile(`^[\w-]+$`)
)

func parseListeners(text string) ([]Listener, error) {
	var listeners []Listener
	for _, item := range SplitList(text) {
		name, address, ok := strings.Cut(item, "://")
		if !ok || !listenerName.MatchString(name) {
			return nil, fmt.Errorf("%q is not NAME://host:port, as in PLAINTEXT://localhost:9092", item)
		}
		host, port, err := parseHostPort(address)
		if err != nil {
			return nil, err
		}
		name = strings.ToUpper(name)
		if indexOfListener(listeners, name) >= 0 {
			return nil, fmt.Errorf("two listeners are named %s; give each its own name, and list the names in listener.security.protocol.map", name)
		}
		listeners = append(listeners, Listener{Name: name, Host: host, Port: port})
	}
	if len(listeners) == 0 {
		return nil, errors.New("expected NAME://host:port")
	}
	return listeners, nil
}

func parseProtocolMap(text string) (map[string]string, error) {
	protocols := map[string]string{}
	for _, item := range SplitList(text) {
		name, protocol, _ := strings.Cut(strings.ToUpper(item), ":")
		name, protocol = strings.TrimSpace(name), strings.TrimSpace(protocol)
		// TRACE is in the default of Kafka 0.11, and so in files copied from its log.
		if _, err := securityProtocol.parse(protocol); err != nil && protocol != "TRACE" || !listenerName.MatchString(name) {
			return nil, fmt.Errorf("%q is not NAME:PROTOCOL, where the protocol is %s", item, securityProtocol.expects)
		}
		if earlier, ok := protocols[name]; ok && earlier != protocol {
			return nil, fmt.Errorf("%s is given two protocols", name)
		}
		protocols[name] = protocol
	}
	return protocols, nil
}

func indexOfListener(listeners []Listener, name string) int {
	return slices.IndexFunc(listeners, func(l Listener) bool { return l.Name == name })
}

func (r *reader) resolveListeners(b *Broker) error {
	var err error
	if b.Listeners, err = r.boundListeners(r.text("zookeeper.connect") == embedded); err != nil {
		return err
	}
	b.InterBrokerListener = strings.ToUpper(cmp.Or(r.text(interBrokerNameKey), r.text(interBrokerProtocolKey)))
	if b.AdvertisedListeners, err = r.advertisedListeners(b.Listeners, b.InterBrokerListener); err != nil {
		return err
	}
	at := indexOfListener(b.AdvertisedListeners, b.InterBrokerListener)
	if at < 0 {
		return r.firstSet(interBrokerNameKey, interBrokerProtocolKey, "advertised.listeners", "listeners").errorf(
			"brokers reach each other on the listener %q, which is not advertised; set %s to one that is", b.InterBrokerListener, interBrokerNameKey)
	}
	if l := b.AdvertisedListeners[at]; r.isSet(interBrokerProtocolKey) && l.Protocol != r.text(interBrokerProtocolKey) {
		return r.given[interBrokerProtocolKey].errorf("brokers reach each other on the listener %s, whose protocol is %s; set only %s", l.Name, l.Protocol, interBrokerNameKey)
	}
	r.warnOfUnreached(b.Listeners)
	return nil
}

// firstSet picks the assignment to blame.
func (r *reader) firstSet(names ...string) assignment {
	return r.given[names[max(slices.IndexFunc(names, r.isSet), 0)]]
}

func (r *reader) boundListeners(embedded bool) ([]Listener, error) {
	if !r.isSet("listeners") {
		host := r.host("host.name")
		if host == "" && embedded {
			host = "localhost"
		}
		listeners := []Listener{{Name: plaintext, Host: host, Port: int(r.int32("port"))}}
		return listeners, r.assignProtocols(listeners)
	}
	r.warnShadowed("listeners", "host.name", "port")
	listeners, _ := parseListeners(r.text("listeners"))
	for i, l := range listeners {
		for _, earlier := range listeners[:i] {
			if l.Port != 0 && l.Port == earlier.Port && !differentFamilies(l.Host, earlier.Host) {
				return nil, r.given["listeners"].errorf("%s and %s have the same port", earlier.Name, l.Name)
			}
		}
	}
	return listeners, r.assignProtocols(listeners)
}

// differentFamilies reports whether one host is an IPv4 address and the other an IPv6 one.
func differentFamilies(a, b string) bool {
	first, errA := netip.ParseAddr(a)
	second, errB := netip.ParseAddr(b)
	return errA == nil && errB == nil && first.Is4() != second.Is4()
}

// host returns a checked setting of kind hostOnly without its brackets.
func (r *reader) host(name string) string { return strings.Trim(r.text(name), "[]") }

func (r *reader) assignProtocols(listeners []Listener) error {
	protocols, _ := parseProtocolMap(r.text(protocolMapKey))
	for i, l := range listeners {
		var err error
		if listeners[i].Protocol, err = securityProtocol.parse(protocols[l.Name]); err != nil {
			return r.firstSet("listeners", protocolMapKey).errorf("the listener %s has no protocol; add %s:PLAINTEXT, or SSL, SASL_PLAINTEXT or SASL_SSL, to %s", l.Name, l.Name, protocolMapKey)
		}
	}
	return nil
}

func (r *reader) advertisedListeners(bound []Listener, interBroker string) ([]Listener, error) {
	advertised := slices.Clone(bound)
	if r.isSet("advertised.listeners") {
		r.warnShadowed("advertised.listeners", "advertised.host.name", "advertised.port")
		advertised, _ = parseListeners(r.text("advertised.listeners"))
	} else {
		for i := range advertised {
			l := &advertised[i]
			if isWildcard(l.Host) {
				l.Host = ""
			}
			if l.Name != interBroker {
				continue
			}
			l.Host = cmp.Or(r.host("advertised.host.name"), l.Host)
			l.Port = cmp.Or(r.intOrZero("advertised.port"), l.Port)
		}
	}

	source := r.firstSet("advertised.listeners", "advertised.host.name")
	for i, l := range advertised {
		at := indexOfListener(bound, l.Name)
		switch {
		case at < 0:
			return nil, source.errorf("listeners has none named %s", l.Name)
		case isWildcard(l.Host):
			return nil, source.errorf("clients cannot connect to %s; advertise a name or address that they can reach", l.Host)
		case isLoopback(bound[at].Host) && !isLoopback(l.Host):
			r.warn(source.remark("the broker listens only on %s, which other machines cannot reach; to serve them, change listeners", bound[at].Address()))
		}
		advertised[i].Protocol = bound[at].Protocol
	}
	return advertised, nil
}
