//go:build compat && linux

package chaos

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"

	"gregor/tests/internal/probe"
)

const (
	clientsIP  = "192.0.2.1"
	brokerPort = 9092
	// nobody is a hardware address that no interface has.
	nobody = "02:00:00:00:00:00"
)

var zooKeeperIPs = []string{"192.0.2.2", "192.0.2.3", "192.0.2.4"}

// host is a broker's network namespace. Its number is the broker's id.
type host int

func (h host) String() string { return fmt.Sprint("broker", int(h)) }
func (h host) ip() string     { return fmt.Sprint("192.0.2.", 10+int(h)) }
func (h host) addr() string   { return fmt.Sprint(h.ip(), ":", brokerPort) }

// network joins the hosts by a bridge, on which the test's own namespace has the clients' and ZooKeeper's addresses.
type network struct {
	hosts []host

	mu sync.Mutex
	// holders counts the faults that need each cut.
	holders map[cut]int
}

func newNetwork(t *testing.T, hosts int) *network {
	n := &network{holders: map[cut]int{}}
	probe.Must(t, syscall.Mount("none", "/run", "tmpfs", 0, "")) // where ip keeps the namespaces' names
	ip := func(format string, args ...any) { probe.Must(t, command("ip "+format, args...)) }
	ip("link set lo up")
	// Otherwise a bridge takes the address of one of its ports, and changes it as they are added.
	ip("link add hub address 02:00:00:00:00:01 up type bridge")
	for _, address := range append([]string{clientsIP}, zooKeeperIPs...) {
		ip("address add %s/24 dev hub", address)
	}
	for h := range host(hosts) {
		ip("netns add %v", h)
		ip("link add to-%v type veth peer name eth0 netns %[1]v", h)
		ip("link set to-%v master hub up", h)
		ip("-n %v address add %s/24 dev eth0", h, h.ip())
		ip("-n %v link set eth0 up", h)
		ip("-n %v link set lo up", h)
		n.hosts = append(n.hosts, h)
	}
	return n
}

// cut is a break in one direction, as the arguments of ip with a gap for the verb.
type cut struct{ object, begin, what string }

// dropPackets silently loses all that a host sends to an address. What comes from there still arrives.
func dropPackets(from host, to string) cut {
	return cut{fmt.Sprint("-n ", from, " neighbour"), "replace", to + " dev eth0 lladdr " + nobody + " nud permanent"}
}

// barConnections breaks the connections that one broker makes to another, and leaves those that are made to it.
func barConnections(from, to host) cut {
	return cut{fmt.Sprint("-n ", from, " rule"), "add", fmt.Sprint("to ", to.ip(), " ipproto tcp dport ", brokerPort, " unreachable")}
}

// during keeps the cuts in place while wait runs.
func (n *network) during(wait func(), cuts ...cut) error {
	err := n.adjust(cuts, +1)
	wait()
	return errors.Join(err, n.adjust(cuts, -1))
}

func (n *network) adjust(cuts []cut, change int) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range cuts {
		if n.holders[c] += change; n.holders[c] == 0 {
			err = errors.Join(err, command("ip %s delete %s", c.object, c.what))
		} else if n.holders[c] == change {
			err = errors.Join(err, command("ip %s %s %s", c.object, c.begin, c.what))
		}
	}
	return err
}
