package brokertest

import (
	"net"
	"slices"
	"sync"
	"testing"

	"gregor/conf"
	"gregor/zkclient/zktest"
)

// ZooKeeper stands for the cluster's ZooKeeper where a broker id is wanted as the far end of a link.
const ZooKeeper int32 = -1

type route struct{ from, to int32 }

// network carries what brokers say to each other and to ZooKeeper. Clients go around it.
type network struct {
	links map[route]*zktest.Relay
	wrap  func(from, to int32, conn net.Conn) net.Conn

	mu     sync.Mutex
	owners map[string]int32 // by address
}

func newNetwork(t testing.TB, options Options) *network {
	n := &network{links: map[route]*zktest.Relay{}, wrap: options.Wrap, owners: map[string]int32{}}
	servers, _, _ := conf.ParseZooKeeperConnect(options.ZooKeeper) // the brokers report a bad one
	for _, server := range servers {
		n.owners[server] = ZooKeeper
	}
	for from := range int32(options.Brokers) {
		for to := ZooKeeper; to < int32(options.Brokers); to++ {
			n.links[route{from, to}] = zktest.NewRelay(t)
		}
	}
	return n
}

func (n *network) announce(id int32, address string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.owners[address] = id
}

// connect puts the connection that dial makes on its link, if address is one of the cluster's.
func (n *network) connect(from int32, address string, dial func() (net.Conn, error)) (net.Conn, error) {
	n.mu.Lock()
	to, known := n.owners[address]
	n.mu.Unlock()
	if !known {
		return dial()
	}
	conn, err := n.links[route{from, to}].Dial(dial)
	if err == nil && n.wrap != nil {
		conn = n.wrap(from, to, conn)
	}
	return conn, err
}

// Link returns what carries the connections that one broker makes to another, or
// to ZooKeeper. Followers connect to leaders, and the controller to everyone.
// A fault on it outlasts restarts.
//
//	cluster.Link(follower, leader).Stall()
//	cluster.Link(leader, brokertest.ZooKeeper).Cut()
func (c *Cluster) Link(from, to int32) *zktest.Relay { return c.network.links[route{from, to}] }

// Isolate cuts every link between these brokers and the rest, and ZooKeeper. Clients still reach them.
func (c *Cluster) Isolate(ids ...int32) {
	for r, link := range c.network.links {
		if slices.Contains(ids, r.from) != slices.Contains(ids, r.to) {
			link.Cut()
		}
	}
}

// Heal restores every link.
func (c *Cluster) Heal() {
	for _, link := range c.network.links {
		link.Restore()
	}
}
