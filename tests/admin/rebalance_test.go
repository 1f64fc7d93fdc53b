package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/tools/client"
	"gregor/tools/manage"
)

// shares returns how many replicas each of four brokers holds, and how many partitions it leads.
func (c *cluster) shares() (holds, leads [4]int) {
	c.t.Helper()
	layout, err := manage.Brokers{Client: &client.Client{Client: c.client, Timeout: probe.Patience}}.Layout(c.ctx)
	probe.Must(c.t, err)
	for _, p := range layout.Partitions {
		for _, id := range p.Replicas {
			holds[id]++
			if id == p.Leader {
				leads[id]++
			}
		}
	}
	return holds, leads
}

// traffic writes numbers to a topic without pause, each to the partition that is its remainder.
type traffic struct {
	acknowledged atomic.Int64
	stop         func()
}

func (c *cluster) startTraffic(topic string, partitions int) *traffic {
	producer := c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	ctx, cancel := context.WithCancel(c.ctx)
	var writing sync.WaitGroup
	load := &traffic{stop: func() { cancel(); writing.Wait() }}
	c.t.Cleanup(load.stop)
	writing.Go(func() {
		for next := 0; ctx.Err() == nil; load.acknowledged.Store(int64(next)) {
			var round []*kgo.Record
			for partition := range int32(partitions) {
				round = append(round, &kgo.Record{Topic: topic, Partition: partition, Value: []byte(strconv.Itoa(next))})
				next++
			}
			if err := producer.ProduceSync(c.ctx, round...).FirstErr(); err != nil {
				c.t.Errorf("a write failed: %v", err)
				return
			}
		}
	})
	return load
}

func (load *traffic) awaitMore(t *testing.T) {
	t.Helper()
	from := load.acknowledged.Load()
	probe.Eventually(t, "writes go on", func() bool { return load.acknowledged.Load() > from+100 })
}

func TestGrowingAndShrinkingUnderTrafficLosesNothing(t *testing.T) {
	const partitions = 12
	settings := probe.Settings{"offsets.topic.num.partitions": "4", "transaction.state.log.num.partitions": "4", "min.insync.replicas": "2"}
	c := start(t, 3, settings)
	c.tool(fmt.Sprintf("topics $B --create --topic t --partitions %d", partitions)).OK(t)
	c.tool("topics $B --create --topic __transaction_state").OK(t)
	var place kadm.Offsets
	place.AddOffset("t", 0, 7, -1)
	groups := []string{"a", "b", "c", "d"} // one for each partition of the offsets topic
	for _, group := range groups {
		probe.Must(t, c.admin.CommitAllOffsets(c.ctx, group, place))
	}
	load := c.startTraffic("t", partitions)
	load.awaitMore(t)

	settings["broker.id"] = "3"
	brokertest.Start(t, brokertest.Options{ZooKeeper: c.ZooKeeper(), Settings: settings})
	probe.Eventually(t, "the new broker is known", func() bool { return strings.Contains(c.tool("rebalance $B --dry-run").OK(t), "\n3 ") })
	out := c.tool("rebalance $B --execute --throttle 100000000").OK(t)
	if !strings.Contains(out, "The plan copies 15 replicas") {
		t.Errorf("the new broker's share is 15 of 60 replicas, but the plan is\n%s", out)
	}
	probe.Eventually(t, "the brokers have even shares", func() bool {
		holds, leads := c.shares()
		return holds == [4]int{15, 15, 15, 15} && leads == [4]int{5, 5, 5, 5}
	})
	probe.Equal(t, "the throttle", strings.Contains(c.tool("configs $Z --describe --entity-type brokers").OK(t), "throttled"), false)
	load.awaitMore(t)

	// The controller is the hardest to do without. Broker 0 is where the tools start from.
	leaving := max(c.Controller(), 1)
	c.tool(fmt.Sprintf("drain %d $B --execute", leaving)).OK(t)
	c.Stop(leaving)
	load.awaitMore(t)
	load.stop()
	holds, _ := c.shares()
	probe.Equal(t, "replicas", slices.Sorted(slices.Values(holds[:])), []int{0, 20, 20, 20})
	c.tool("topics $B --create --topic later").OK(t)
	probe.Eventually(t, "every replica is in sync", func() bool { return c.tool("topics $Z --describe --under-replicated-partitions").OK(t) == "" })

	consumer := c.newClient(kgo.ConsumeTopics("t"))
	for left := load.acknowledged.Load(); left > 0; {
		fetches := consumer.PollFetches(c.ctx)
		probe.Must(t, fetches.Err())
		for _, record := range fetches.Records() {
			probe.Equal(t, "value", string(record.Value), fmt.Sprint(record.Offset*partitions+int64(record.Partition)))
			left--
		}
	}
	for _, group := range groups {
		committed, err := c.admin.FetchOffsets(c.ctx, group)
		probe.Must(t, err)
		probe.Equal(t, "the offset of group "+group, committed["t"][0].At, 7)
	}
}

func TestRebalanceSpreadsEachPartitionOverTheRacks(t *testing.T) {
	t.Parallel()
	c := connect(t, brokertest.Start(t, brokertest.Options{Brokers: 3, BrokerSettings: map[int32]map[string]string{
		0: {"broker.rack": "east"}, 1: {"broker.rack": "east"}, 2: {"broker.rack": "west"},
	}}))
	c.tool("topics $B --create --topic t --replica-assignment 0:1,1:0,0:1,1:0").OK(t)
	c.tool("rebalance $B --execute").OK(t)
	holds, _ := c.shares()
	probe.Equal(t, "replicas", holds, [4]int{2, 2, 4})
}

func TestInterruptedDrainLeavesNoMoveAndNoThrottle(t *testing.T) {
	c := start(t, 2, nil)
	c.create("t", 1)
	c.fill("t")
	c.fill("t")
	drain := c.startTool("drain 1 $B --execute --throttle 1")
	probe.Eventually(t, "the move begins", func() bool { return strings.Contains(c.tool("reassign-partitions $B --list").OK(t), "t-0") })
	drain.Interrupt()
	drain.Wait(t).Fails(t, "interrupted", "cancelled")
	probe.Equal(t, "moves", c.tool("reassign-partitions $B --list --json").OK(t), "[]\n")
	probe.Equal(t, "the topic", c.tool("configs $Z --describe --topic t").OK(t), "Configs for topic 't' are \n")
	probe.Equal(t, "the broker", c.tool("configs $Z --describe --broker 1").OK(t), "Configs for brokers '1' are broker.drained=true\n")

	c.tool("drain 1 $B --execute").OK(t)
	c.Stop(1)
	probe.Equal(t, "the log's end", c.dial(0).Offset("t", probe.Latest), 3*records)
}

func TestABrokerThatIsGoneForGoodCanBeDrained(t *testing.T) {
	c := start(t, 3, nil)
	c.create("t", 2, 0)
	c.create("lone", 2)
	c.Crash(2)
	c.await("t", 0, 0)
	c.tool("rebalance $B --execute").Fails(t, "broker 2", "gregor drain")
	c.tool("drain 2 $B --execute").Fails(t, "lone-0 has no live replica")
	c.tool("topics $B --delete --topic lone").OK(t)
	c.tool("drain 2 $B --execute").OK(t)
	c.await("t", 0, 0, 1)
	c.expectRecords("t")
}
