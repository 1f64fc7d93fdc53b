package broker_test

import (
	"context"
	"encoding/binary"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
)

func TestStopIsBoundedWhateverIsOutOfReach(t *testing.T) {
	t.Parallel()
	for _, silent := range []string{"ZooKeeper", "the controller"} {
		t.Run(silent, func(t *testing.T) {
			t.Parallel()
			c := startWatched(t, brokertest.Options{Brokers: 2})
			to := c.Controller()
			id := 1 - to
			if silent == "ZooKeeper" {
				to = brokertest.ZooKeeper
			}
			c.Link(id, to).Stall()
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			if c.Stop(id); ctx.Err() != nil || !strings.Contains(c.alarms.String(), "without a controlled shutdown") {
				t.Errorf("the stop took over 5 s (%v), or gave no warning:\n%s", ctx.Err(), &c.alarms)
			}
		})
	}
}

func TestControlledShutdownFindsTheNextController(t *testing.T) {
	t.Parallel()
	c := startWatched(t, brokertest.Options{Brokers: 3})
	dead := c.Controller()
	stopping, survivor := (dead+1)%3, (dead+2)%3
	topic := kmsg.CreateTopicsRequestTopic{Topic: "first", NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{stopping, survivor}}}}
	c.client(dead).request(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: long})

	// Nobody has noticed the crash when the stop begins.
	c.Link(stopping, dead).Cut()
	c.Link(survivor, dead).Cut()
	c.Crash(dead)
	time.AfterFunc(100*time.Millisecond, c.Heal)
	c.Stop(stopping)
	if p := c.client(survivor).metadata().Topics[0].Partitions[0]; p.Leader != survivor || strings.Contains(c.alarms.String(), "without a controlled shutdown") {
		t.Errorf("the stop left %+v, and the warnings:\n%s", p, &c.alarms)
	}
}

// Otherwise its watchers would evict it.
func TestStoppingBrokerListensUntilItsSessionHasEnded(t *testing.T) {
	t.Parallel()
	var addr string
	dialled := make(chan error, 1)
	c := brokertest.Start(t, brokertest.Options{Wrap: func(_, to int32, conn net.Conn) net.Conn {
		if to != brokertest.ZooKeeper {
			return conn
		}
		return beforeSessionClose{conn, func() {
			probe, err := net.Dial("tcp", addr)
			if err == nil {
				err = probe.Close()
			}
			dialled <- err
		}}
	}})
	addr = c.Addrs()[0]
	if c.Stop(0); len(dialled) == 0 {
		t.Fatal("the broker did not close its session")
	}
	must(t, <-dialled)
}

type beforeSessionClose struct {
	net.Conn
	do func()
}

func (c beforeSessionClose) Write(packet []byte) (int, error) {
	const closeSession = -11
	if int32(binary.BigEndian.Uint32(packet[8:])) == closeSession {
		c.do()
	}
	return c.Conn.Write(packet)
}
