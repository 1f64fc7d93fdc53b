package network

import (
	"container/list"
	"math"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"gregor/conf"
	"gregor/protocol"
)

const (
	// maxCreationDelay is how long a connection may wait for its turn under a creation rate.
	maxCreationDelay = time.Second
	// candidacy is how long a connection past the limits has to show that it is a broker's.
	candidacy = 3 * time.Second
)

// door decides which connections come in. Past a limit it still lets a few
// candidates onto the inter-broker listener, since only a request can tell a
// broker from a client. Those that turn out to be brokers stay.
type door struct {
	limits      *conf.NetworkLimits
	interBroker string
	overrides   map[string]int // by address

	mu         sync.Mutex
	all        *room
	byListener map[string]*room
	byHost     map[string]int
	candidates list.List // of *Conn, oldest first
	brokers    int
}

// room counts the connections of the broker, or of one listener.
type room struct {
	prefix    string // of its settings
	max, open int
	arrivals  *rate.Limiter
}

// seat is a connection's place in the door's counts.
type seat struct {
	host string
	// delay is its wait under the creation rates.
	delay time.Duration
	// refusal is what a connection past the limits gets, unless it is a broker's.
	refusal error

	// These are under the door's lock.
	rooms     []*room
	candidate *list.Element
	expiry    *time.Timer
	asBroker  bool
}

func newDoor(settings *conf.Broker, logger logrus.FieldLogger) *door {
	d := &door{
		limits: &settings.NetworkLimits, interBroker: settings.InterBrokerListener, overrides: map[string]int{},
		all: newRoom("", settings.Connections), byListener: map[string]*room{}, byHost: map[string]int{},
	}
	for name, limits := range settings.ListenerConnections {
		d.byListener[name] = newRoom("listener.name."+name+".", limits)
	}
	for host, count := range settings.ConnectionsPerHost {
		addresses, err := net.LookupIP(host)
		if err != nil {
			logger.WithError(err).Warnf("Ignoring %q in max.connections.per.ip.overrides", host)
		}
		for _, address := range addresses {
			d.overrides[address.String()] = count
		}
	}
	return d
}

func newRoom(prefix string, limits conf.ConnectionLimits) *room {
	perSecond := rate.Limit(limits.CreationRate)
	if limits.CreationRate == math.MaxInt32 {
		perSecond = rate.Inf
	}
	return &room{prefix: prefix, max: limits.Max, arrivals: rate.NewLimiter(perSecond, limits.CreationRate)}
}

// enter seats a new connection, or returns why not.
func (d *door) enter(c *Conn) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	rooms := []*room{d.all}
	if own := d.byListener[c.Listener]; own != nil {
		rooms = append(rooms, own)
	}
	refusal := d.checkCounts(rooms, c.seat.host)
	if refusal == nil {
		c.seat.delay, refusal = takeTurn(rooms)
	}
	switch {
	case refusal == nil:
		c.seat.rooms = rooms
		d.count(&c.seat, 1)
	case c.Listener == d.interBroker && d.brokers < d.limits.BrokerConnections:
		if d.candidates.Len() >= d.limits.BrokerConnections {
			oldest := d.candidates.Front().Value.(*Conn)
			d.endCandidacy(&oldest.seat)
			oldest.fail(oldest.seat.refusal)
		}
		c.seat.refusal, c.seat.candidate = refusal, d.candidates.PushBack(c)
		c.seat.expiry = time.AfterFunc(candidacy, func() { c.fail(refusal) })
	default:
		return refusal
	}
	return nil
}

func (d *door) checkCounts(rooms []*room, host string) error {
	for _, r := range rooms {
		if r.open >= r.max {
			return protocol.PastLimit(r.prefix+"max.connections", "the limit of %d connections is reached", r.max)
		}
	}
	setting, most := "max.connections.per.ip", d.limits.ConnectionsPerIP
	if own, ok := d.overrides[host]; ok {
		setting, most = "max.connections.per.ip.overrides", own
	}
	if d.byHost[host] >= most {
		return protocol.PastLimit(setting, "the limit of %d connections from this address is reached", most)
	}
	return nil
}

// takeTurn returns how long a new connection must wait to keep within the creation rates.
func takeTurn(rooms []*room) (delay time.Duration, err error) {
	now := time.Now()
	for _, r := range rooms {
		if perSecond := r.arrivals.Burst(); r.arrivals.TokensAt(now)+maxCreationDelay.Seconds()*float64(perSecond) < 1 {
			return 0, protocol.PastLimit(r.prefix+"max.connection.creation.rate", "more than %d connections come in a second", perSecond)
		}
	}
	for _, r := range rooms {
		delay = max(delay, r.arrivals.ReserveN(now, 1).DelayFrom(now))
	}
	return delay, nil
}

func (d *door) count(s *seat, change int) {
	for _, r := range s.rooms {
		r.open += change
	}
	if d.byHost[s.host] += change; d.byHost[s.host] == 0 {
		delete(d.byHost, s.host)
	}
}

// keepAsBroker lets a candidate stay, if the brokers' own room is not full.
func (d *door) keepAsBroker(c *Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.seat.candidate != nil && d.brokers < d.limits.BrokerConnections {
		d.endCandidacy(&c.seat)
		c.seat.asBroker = true
		d.brokers++
	}
}

func (d *door) endCandidacy(s *seat) {
	s.expiry.Stop()
	d.candidates.Remove(s.candidate)
	s.candidate = nil
}

func (d *door) leave(c *Conn) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch s := &c.seat; {
	case s.rooms != nil:
		d.count(s, -1)
	case s.candidate != nil:
		d.endCandidacy(s)
	case s.asBroker:
		d.brokers--
	}
}
