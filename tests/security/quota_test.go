package security

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/conf"
	"gregor/protocol"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

func TestAThrottledProducerIsToldAtOnceAndThenNotRead(t *testing.T) {
	t.Parallel()
	for _, acks := range []int16{1, -1} {
		c := startLimited(t, nil, probe.Settings{"producer_byte_rate": trickle})
		conn := c.dialLimited()
		calls := conn.send(7, c.produce(acks), c.produce(acks))
		wantThrottle(t, conn.Receive(calls[0]), longThrottle)
		conn.ExpectSilence()
		wantNoThrottle(t, namedConn{c.Dial(t), "other"}.ask(7, c.produce(-1)))
		probe.Equal(t, "records stored", c.stored(), 2)

		c.lift()
		wantNoThrottle(t, conn.Receive(calls[1]))
	}
}

func TestAnOldProducerGetsItsAnswerAfterTheWait(t *testing.T) {
	t.Parallel()
	for _, acks := range []int16{1, -1} {
		c := startLimited(t, nil, probe.Settings{"producer_byte_rate": trickle})
		conn := c.dialLimited()
		calls := conn.send(5, probe.ProduceRequest(acks, c.topic, quotaBatch(10)), c.produce(acks), c.produce(acks))
		wantNoThrottle(t, conn.Receive(calls[0]))
		probe.Eventually(t, "the throttled batch is stored", func() bool { return c.stored() == 2 })
		conn.ExpectSilence()

		c.lift()
		held := conn.Receive(calls[1]).(*kmsg.ProduceResponse)
		wantThrottle(t, held, longThrottle)
		probe.Equal(t, "offset", held.Topics[0].Partitions[0].BaseOffset, 1)
		wantNoThrottle(t, conn.Receive(calls[2]))
	}
}

func TestProducersThatPipelineAndIgnoreThrottlesAreHeldToTheRate(t *testing.T) {
	t.Parallel()
	const batches, rate = 40, 10_000
	for _, producer := range []struct{ acks, version int16 }{{0, 7}, {1, 3}, {-1, 7}} {
		t.Run(fmt.Sprint(producer), func(t *testing.T) {
			t.Parallel()
			c := startLimited(t, shortWindows, probe.Settings{"producer_byte_rate": strconv.Itoa(rate)})
			requests := slices.Repeat([]kmsg.Request{probe.ProduceRequest(producer.acks, c.topic, quotaBatch(rate/10))}, batches)
			wantSlow(t, 1900*time.Millisecond, func() {
				c.dialLimited().send(producer.version, requests...)
				watcher := c.Dial(t)
				probe.Eventually(t, "all is stored", func() bool { return watcher.Offset(c.topic, -1) == batches })
			})
		})
	}
}

func fetchedBatches(t *testing.T, response kmsg.Response) int {
	t.Helper()
	answer := probe.Only(t, probe.Only(t, response.(*kmsg.FetchResponse).Topics).Partitions)
	probe.Code(t, "Fetch", answer.ErrorCode, nil)
	batches, _ := probe.Decode(t, answer.RecordBatches)
	return len(batches)
}

func TestAConsumerGetsOneOversizedBatchForEachWait(t *testing.T) {
	t.Parallel()
	c := startLimited(t, nil, probe.Settings{"consumer_byte_rate": trickle})
	c.fill(3)
	first := c.dialLimited()
	calls := first.send(11, probe.FetchRequest(c.topic, 0), probe.FetchRequest(c.topic, 1))
	response := first.Receive(calls[0])
	wantThrottle(t, response, longThrottle)
	probe.Equal(t, "batches", fetchedBatches(t, response), 1)
	first.ExpectSilence()

	// A new connection is no way around the debt.
	patient := probe.FetchRequest(c.topic, 1)
	patient.MinBytes, patient.MaxWaitMillis = 1, int32(longThrottle.Milliseconds())
	response = c.dialLimited().ask(11, patient)
	wantThrottle(t, response, longThrottle)
	probe.Equal(t, "batches while in debt", fetchedBatches(t, response), 0)
	old := c.dialLimited()
	oldCall := old.send(5, probe.FetchRequest(c.topic, 1))[0]
	old.ExpectSilence()
	response = namedConn{c.Dial(t), "other"}.ask(11, probe.FetchRequest(c.topic, 0))
	wantNoThrottle(t, response)
	probe.Equal(t, "batches for another client", fetchedBatches(t, response), 3)

	c.lift()
	probe.Equal(t, "batches once lifted", fetchedBatches(t, first.Receive(calls[1])), 2)
	probe.Equal(t, "batches for the old consumer", fetchedBatches(t, old.Receive(oldCall)), 2)
}

func TestConsumersOfEachAgeProgressThroughBatchesLargerThanTheirQuota(t *testing.T) {
	t.Parallel()
	for _, version := range []int16{1, 7, 8} {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			t.Parallel()
			c := startLimited(t, shortWindows, probe.Settings{"consumer_byte_rate": strconv.Itoa(quotaBatchBytes * 2 / 3)})
			c.fill(3)
			conn := c.dialLimited()
			var throttled time.Duration
			wantSlow(t, 900*time.Millisecond, func() {
				for offset := range int64(3) {
					response := conn.ask(version, probe.FetchRequest(c.topic, offset))
					probe.Equal(t, "batches", fetchedBatches(t, response), 1)
					throttled += throttleOf(response)
				}
			})
			if throttled == 0 {
				t.Error("no response told of a throttle")
			}
		})
	}
}

// noTime is a request_percentage that any request exceeds, and minuteWindows make the throttle for that a minute.
var noTime, minuteWindows = probe.Settings{"request_percentage": "1e-12"}, probe.Settings{"quota.window.size.seconds": "60"}

func TestEveryResponseCarriesTheThrottleForRequestTime(t *testing.T) {
	t.Parallel()
	c := startLimited(t, minuteWindows, noTime)
	for api := range protocol.APIs() {
		request := api.Key.Request()
		if _, hasField := request.ResponseKind().(kmsg.ThrottleResponse); !hasField || api.InterBroker {
			continue
		}
		if api.Key == kmsg.Produce {
			request = c.produce(1)
		}
		conn := c.dialLimited()
		wantThrottle(t, conn.ask(api.MaxVersion, request), time.Minute)
		conn.HangUp()
	}

	wantNoThrottle(t, namedConn{c.Dial(t), "other"}.ask(9, probe.MetadataRequest(c.topic)))
	oldMetadata, oldCommit := c.dialLimited(), c.dialLimited()
	metadataCall := oldMetadata.send(5, probe.MetadataRequest(c.topic))[0]
	commitCall := oldCommit.send(3, probe.CommitRequest("group", c.topic, 0))[0]
	oldMetadata.ExpectSilence()
	oldCommit.ExpectSilence()
	c.lift()
	oldMetadata.Receive(metadataCall)
	oldCommit.Receive(commitCall)
}

func TestWaitingIsNotRequestTime(t *testing.T) {
	t.Parallel()
	// Any of these waits would exceed a whole processor's time in the windows.
	const waitMillis = 2500
	c := startPair(t, probe.Settings{"quota.window.num": "2", "group.initial.rebalance.delay.ms": strconv.Itoa(waitMillis), "offsets.topic.num.partitions": "1"},
		map[zkclient.ClientEntity]probe.Settings{{ClientID: zkclient.DefaultName}: {"request_percentage": "100"}})
	group := probe.GroupName()
	coordinator := probe.Broker{Cluster: c.Cluster, ID: c.Dial(t).Coordinator(group)}.Dial(t)
	coordinator.AwaitGroup(group)
	c.Cluster.Link(1, 0).StallReplies()
	defer c.Cluster.Heal()

	poll, produce := probe.FetchRequest(c.topic, 0), c.produce(-1)
	poll.MinBytes, poll.MaxWaitMillis, produce.TimeoutMillis = 1, waitMillis, waitMillis
	join := &kmsg.JoinGroupRequest{
		Group: group, SessionTimeoutMillis: 30_000, RebalanceTimeoutMillis: 30_000, ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "any"}},
	}
	conns := []namedConn{{c.Dial(t), "poller"}, {c.Dial(t), "producer"}, {coordinator, "joiner"}}
	calls := slices.Concat(conns[0].send(11, poll), conns[1].send(7, produce), conns[2].send(3, join))
	wantSlow(t, waitMillis*time.Millisecond/2, func() {
		for i, conn := range conns {
			wantNoThrottle(t, conn.Receive(calls[i]))
			wantNoThrottle(t, conn.ask(9, probe.MetadataRequest(c.topic)))
		}
	})
}

func TestBrokersAreExemptFromQuotas(t *testing.T) {
	t.Parallel()
	ample := probe.Settings{"producer_byte_rate": "1000000000", "request_percentage": "10000"}
	c := startPair(t, minuteWindows, map[zkclient.ClientEntity]probe.Settings{
		{ClientID: zkclient.DefaultName}:               {"consumer_byte_rate": "1", "request_percentage": noTime["request_percentage"]},
		{ClientID: zkclient.EntityName{Name: "probe"}}: ample,
	})
	conn := namedConn{c.Dial(t), "probe"}
	for range 5 {
		probe.Code(t, "Produce", conn.ask(7, c.produce(-1)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode, nil)
	}
	// A client gains nothing by giving a broker's id.
	posing := probe.FetchRequest(c.topic, 0)
	posing.ReplicaID = 1
	wantThrottle(t, namedConn{c.Dial(t), "poser"}.ask(11, posing), time.Minute)
}

func TestAFollowerFetchWithoutClusterActionIsThrottled(t *testing.T) {
	t.Parallel()
	cluster := startSASL(t, brokertest.Options{Settings: probe.Settings{
		"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:admin", "quota.window.size.seconds": "60",
	}})
	cluster.store("alice", noTime)
	cluster.Restart()
	conn := cluster.Dial(t)
	probe.Code(t, "login", conn.TryLogIn(1, saslLogin(conf.Plain, "alice", saslPassword)).ErrorCode, nil)
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaState.ID = 1
	wantThrottle(t, namedConn{conn, "poser"}.ask(protocol.FollowerFetchVersion, request), time.Minute)
}

func TestAUsersQuotaIsSharedByItsClientIDsAndAppliesLive(t *testing.T) {
	t.Parallel()
	cluster := startSASL(t, brokertest.Options{})
	c := quotaCluster{cluster.Broker, t, cluster.admin().CreateTopic(1, nil)}
	alice := func(clientID string) namedConn {
		conn := c.Dial(t)
		probe.Code(t, "login", conn.TryLogIn(1, saslLogin(conf.Plain, "alice", saslPassword)).ErrorCode, nil)
		return namedConn{conn, clientID}
	}
	first := alice("first")
	wantNoThrottle(t, first.ask(7, c.produce(1)))
	c.set(zkclient.UserEntity("alice"), probe.Settings{"producer_byte_rate": trickle})
	probe.Eventually(t, "the open connection is throttled", func() bool { return throttleOf(first.ask(7, c.produce(1))) > 0 })
	wantThrottle(t, alice("second").ask(7, probe.ProduceRequest(1, c.topic, quotaBatch(1))), longThrottle)
	wantNoThrottle(t, namedConn{cluster.admin(), "first"}.ask(7, c.produce(1)))
}

func TestTheDefaultsOfTheFileApplyToEachClientID(t *testing.T) {
	t.Parallel()
	c := startLimited(t, probe.Settings{"quota.producer.default": trickle, "quota.consumer.default": trickle}, probe.Settings{"producer_byte_rate": "1000000"})
	wantNoThrottle(t, c.dialLimited().ask(7, c.produce(1)))
	wantThrottle(t, namedConn{c.Dial(t), ""}.ask(7, c.produce(1)), longThrottle)
	wantThrottle(t, c.dialLimited().ask(11, probe.FetchRequest(c.topic, 0)), longThrottle)
}

func TestThrottledConnectionsHoldNoSharedMemoryAndDoNotDelayAStop(t *testing.T) {
	t.Parallel()
	// With little patience for stalls, a connection that held memory which another wants would be cut off.
	settings := probe.Settings{"queued.max.request.bytes": "1048576", "socket.request.max.bytes": "1000000", "connections.max.contended.stall.ms": "500"}
	c := startLimited(t, settings, probe.Settings{"producer_byte_rate": trickle})
	var conns []namedConn
	var unread []probe.Call
	for range 40 {
		conn := c.dialLimited()
		conn.ask(3, kmsg.NewPtrApiVersionsRequest())
		// The first leaves room in its buffer, so the second is read ahead.
		calls := conn.send(7, probe.ProduceRequest(1, c.topic, quotaBatch(33_000)), c.produce(1))
		wantThrottle(t, conn.Receive(calls[0]), longThrottle)
		conns, unread = append(conns, conn), append(unread, calls[1])
	}
	probe.Code(t, "Produce", c.Dial(t).TryProduce(7, c.topic, quotaBatch(900_000)).ErrorCode, nil)
	conns[0].ExpectSilence()
	c.lift()
	for i, conn := range conns {
		conn.Receive(unread[i])
	}

	c.set(limitedClient, probe.Settings{"producer_byte_rate": trickle})
	probe.Eventually(t, "a throttle", func() bool { return throttleOf(conns[0].ask(7, c.produce(1))) > 0 })
	began := time.Now()
	if c.Cluster.Stop(0); time.Since(began) > longThrottle/4 {
		t.Errorf("the stop took %v", time.Since(began))
	}
}

func TestAQuotaRemovedWhileTheBrokerHadNoSessionIsLifted(t *testing.T) {
	t.Parallel()
	c := startLimited(t, probe.Settings{"zookeeper.session.timeout.ms": "1000"}, probe.Settings{"producer_byte_rate": trickle})
	conn := c.dialLimited()
	wantThrottle(t, conn.ask(7, c.produce(1)), longThrottle)
	c.Cluster.Link(0, brokertest.ZooKeeper).Cut()
	probe.Eventually(t, "the session expires", func() bool {
		brokers, err := c.Cluster.Session().Brokers(t.Context())
		return err == nil && len(brokers) == 0
	})
	c.lift()
	c.Cluster.Heal()
	wantNoThrottle(t, conn.ask(7, c.produce(1)))
}
