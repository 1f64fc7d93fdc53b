package consumer_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tools/cli"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/groups"
	"gregor/tools/topics"
	"gregor/zkclient/zktest"
)

// group is the group g of either kind, on a cluster with a topic t of four partitions.
type group struct {
	cluster
	brokers *brokertest.Cluster
	where   string // the flag that says which kind
}

func startGroup(t *testing.T, options brokertest.Options) group {
	options.Settings = map[string]string{
		"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "100", "offsets.topic.num.partitions": "1",
		"delete.topic.enable": "true",
	}
	brokers := brokertest.Start(t, options)
	g := group{cluster{t, brokers.Addrs()[0]}, brokers, "--bootstrap-server " + brokers.Addrs()[0]}
	clitest.Run(t, topics.Command(), "", g.args("--create --topic t --partitions 4")...).OK(t)
	return g
}

func eachKind(t *testing.T, test func(*testing.T, group)) {
	t.Parallel()
	t.Run("brokers", func(t *testing.T) {
		t.Parallel()
		test(t, startGroup(t, brokertest.Options{}))
	})
	t.Run("zookeeper", func(t *testing.T) {
		t.Parallel()
		g := startGroup(t, brokertest.Options{})
		g.where = "--zookeeper " + g.brokers.ZooKeeper()
		test(t, g)
	})
}

// flags leave commits to the end and to rebalances, so that no periodic one hides their absence.
func (g group) flags(more string) []string {
	flags := g.where + " --group g --consumer-property auto.commit.interval.ms=3600000 "
	if strings.HasPrefix(g.where, "--bootstrap") {
		flags += "--consumer-property heartbeat.interval.ms=50 "
	}
	return strings.Fields(flags + more)
}

func (g group) join(more string) *clitest.Running {
	return clitest.Start(g.t, consumer.Command(), nil, g.flags(more)...)
}

// progress returns the sum of the group's offsets, and how many partitions each member owns.
func (g group) progress() (committed int, owned map[string]int) {
	var rows []struct {
		Topic, ConsumerID string
		CurrentOffset     int
	}
	if result := clitest.Run(g.t, groups.Command(), "", strings.Fields(g.where+" --describe --group g --json")...); result.Code == 0 {
		if err := json.Unmarshal([]byte(result.Out), &rows); err != nil {
			g.t.Fatal(err)
		}
	}
	owned = map[string]int{}
	for _, row := range rows {
		committed += row.CurrentOffset
		if row.Topic != "" && row.ConsumerID != "" {
			owned[row.ConsumerID]++
		}
	}
	return committed, owned
}

func (g group) hasCommitted(want int) {
	g.t.Helper()
	if got, _ := g.progress(); got != want {
		g.t.Errorf("the group has committed %d records, want %d", got, want)
	}
}

func (g group) awaitShares(members int) {
	g.t.Helper()
	clitest.Eventually(g.t, fmt.Sprint("even shares for ", members), func() bool {
		_, owned := g.progress()
		for _, count := range owned {
			if count*members != 4 {
				return false
			}
		}
		return len(owned) == members
	})
}

// numbers returns lines that sort in their order.
func numbers(from, to int) string {
	var lines strings.Builder
	for n := from; n < to; n++ {
		fmt.Fprintf(&lines, "%06d\n", n)
	}
	return lines.String()
}

func awaitLines(t *testing.T, count int, consumers ...*clitest.Running) {
	t.Helper()
	clitest.Eventually(t, fmt.Sprint(count, " lines"), func() bool {
		printed := 0
		for _, running := range consumers {
			printed += strings.Count(running.Out.String(), "\n")
		}
		return printed >= count
	})
}

func stop(t *testing.T, running *clitest.Running) string {
	t.Helper()
	running.Interrupt()
	return running.Wait(t).OK(t)
}

func exactlyOnce(t *testing.T, printed string, count int) {
	t.Helper()
	if sorted(printed) != numbers(0, count) {
		t.Errorf("%d lines were printed, and they are not the %d that were sent, once each", strings.Count(printed, "\n"), count)
	}
}

func TestEachRunOfAGroupTakesUpWhereTheLastEnded(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", numbers(0, 2000))
		printed := g.join("--topic t --from-beginning --max-messages 3").Wait(t).OK(t)
		g.hasCommitted(3)
		// The partitions that gave nothing are to be read from their beginning still.
		printed += g.join("--topic t --max-messages 1234").Wait(t).OK(t)
		g.hasCommitted(1237)
		running := g.join("--topic t --from-beginning")
		awaitLines(t, 2000-1237, running)
		printed += stop(t, running)
		g.hasCommitted(2000)
		g.produce("--topic t", numbers(2000, 2010))
		printed += g.join("--whitelist t.* --timeout-ms 2000").Wait(t).OK(t)
		g.hasCommitted(2010)
		exactlyOnce(t, printed, 2010)
	})
}

func TestGroupThatPrintedNothingMissesNothing(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", "old")
		if got := g.join("--topic t --timeout-ms 0").Wait(t).OK(t); got != "" {
			t.Errorf("got %q", got)
		}
		g.hasCommitted(1)
		g.produce("--topic t", numbers(0, 8))
		exactlyOnce(t, g.join("--topic t --max-messages 8").Wait(t).OK(t), 8)
	})
}

// closingPipe takes so many bytes, and then has no reader.
type closingPipe struct{ room int }

func (p *closingPipe) Write(text []byte) (int, error) {
	taken := min(len(text), p.room)
	if p.room -= taken; taken < len(text) {
		return taken, syscall.EPIPE
	}
	return taken, nil
}

func TestLineCutShortIsNotCommitted(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", numbers(0, 2000))
		var errs clitest.Buffer
		args := append([]string{"console-consumer"}, g.flags("--topic t --from-beginning")...)
		code := cli.Run(t.Context(), args, cli.Streams{Out: &closingPipe{len(numbers(0, 778)) - 1}, Err: &errs}, consumer.Command())
		if code != 0 || errs.String() != "Processed a total of 777 messages\n" {
			t.Errorf("exit code %d, standard error %q", code, errs.String())
		}
		g.hasCommitted(777)
	})
}

func TestMembersShareAndHandOverUnderTraffic(t *testing.T) {
	eachKind(t, shareAndHandOver(""))
}

func TestCooperativeMembersShareAndHandOver(t *testing.T) {
	t.Parallel()
	shareAndHandOver(" --consumer-property partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor")(
		t, startGroup(t, brokertest.Options{}))
}

func shareAndHandOver(flags string) func(*testing.T, group) {
	return func(t *testing.T, g group) {
		sent := 0
		send := func() {
			g.produce("--topic t", numbers(sent, sent+400))
			sent += 400
		}
		send()
		first := g.join("--topic t --from-beginning" + flags)
		awaitLines(t, sent, first)
		second := g.join("--topic t --from-beginning" + flags)
		send()
		g.awaitShares(2)
		send()
		awaitLines(t, sent, first, second)
		printed := stop(t, first)
		send()
		awaitLines(t, sent, first, second)
		exactlyOnce(t, printed+stop(t, second), sent)
		g.hasCommitted(sent)
		if lines := strings.Count(printed, "\n"); lines < 600 || lines > 1000 {
			t.Errorf("the first member printed %d lines, which is not its share", lines)
		}
	}
}

func TestGroupReadsLaterTopicsAndPartitionsWhole(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", "left out")
		running := g.join("--blacklist t")
		running.Err.Await(t, "no topic matches yet")
		g.produce("--topic later", numbers(0, 1))
		awaitLines(t, 1, running)
		clitest.Run(t, topics.Command(), "", g.args("--alter --topic later --partitions 3")...).OK(t)
		g.produce("--topic later", numbers(1, 7))
		awaitLines(t, 7, running)
		exactlyOnce(t, stop(t, running), 7)
	})
}

func TestGroupGoesOnWhenOneOfItsTopicsIsDeleted(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", numbers(0, 4))
		g.produce("--topic doomed", numbers(4, 8))
		running := g.join("--include t,doomed --from-beginning")
		awaitLines(t, 8, running)
		clitest.Run(t, topics.Command(), "", g.args("--delete --topic doomed")...).OK(t)
		g.produce("--topic t", numbers(8, 12))
		awaitLines(t, 12, running)
		exactlyOnce(t, stop(t, running), 12)
		g.produce("--topic t", numbers(0, 1))
		exactlyOnce(t, g.join("--topic t --max-messages 1").Wait(t).OK(t), 1)
	})
}

func TestCommitsComeAtIntervalsUnlessTurnedOff(t *testing.T) {
	eachKind(t, func(t *testing.T, g group) {
		g.produce("--topic t", numbers(0, 8))
		g.join("--topic t --from-beginning --max-messages 8 --consumer-property enable.auto.commit=false").Wait(t).OK(t)
		g.hasCommitted(0)
		g.join("--topic t --from-beginning --consumer-property auto.commit.interval.ms=10")
		clitest.Eventually(t, "a commit", func() bool {
			committed, _ := g.progress()
			return committed == 8
		})
	})
}

func TestTimeoutDoesNotCountTheWaitToJoin(t *testing.T) {
	t.Parallel()
	c := start(t, map[string]string{"group.initial.rebalance.delay.ms": "3000", "offsets.topic.num.partitions": "1"})
	c.produce("--topic t", "a")
	c.prints("--topic t --group g --from-beginning --timeout-ms 2000", "a\n")
	c.consume("--topic t --group g --consumer-property session.timeout.ms=100").Wait(t).Fails(t, "group.min.session.timeout.ms")
}

func TestGroupOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	g := startGroup(t, brokertest.Options{})
	g.produce("--topic t", numbers(0, 8))
	running := g.join("--topic t --from-beginning")
	awaitLines(t, 8, running)
	g.brokers.Crash(0)
	g.brokers.Restart(0)
	g.produce("--topic t", numbers(8, 16))
	awaitLines(t, 16, running)
	exactlyOnce(t, stop(t, running), 16)
	g.hasCommitted(16)
}

func TestFailedLastCommitIsAFailure(t *testing.T) {
	t.Parallel()
	g := startGroup(t, brokertest.Options{})
	g.produce("--topic t", "a")
	running := g.join("--topic t --from-beginning --consumer-property default.api.timeout.ms=3000")
	awaitLines(t, 1, running)
	g.brokers.Crash(0)
	running.Interrupt()
	if result := running.Wait(t); result.Code == 0 || !strings.Contains(result.Err, "printed but not committed") {
		t.Errorf("got %+v", result)
	}
}

func TestMemberSurvivesTheExpiryOfItsZooKeeperSession(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Apache(t)
	g := startGroup(t, brokertest.Options{ZooKeeper: zooKeeper})
	proxy := zktest.NewProxy(t, zooKeeper)
	g.where = "--zookeeper " + proxy.Addr()
	g.produce("--topic t", numbers(0, 8))
	running := g.join("--topic t --from-beginning --consumer-property zookeeper.session.timeout.ms=1500")
	g.where = "--zookeeper " + zooKeeper
	awaitLines(t, 8, running)

	proxy.Cut()
	running.Err.Await(t, "session expired")
	g.awaitShares(0)
	g.produce("--topic t", numbers(8, 16))
	proxy.Restore()
	awaitLines(t, 16, running)
	g.join("--topic t --delete-consumer-offsets").Wait(t).Fails(t, "live consumers")
	exactlyOnce(t, stop(t, running), 16)
	g.hasCommitted(16)
	exactlyOnce(t, g.join("--topic t --from-beginning --delete-consumer-offsets --max-messages 16").Wait(t).OK(t), 16)
}

func TestZooKeeperWithoutAGroupLeavesNothing(t *testing.T) {
	t.Parallel()
	g := startGroup(t, brokertest.Options{})
	g.produce("--topic t", "a")
	run := func(more string) clitest.Result {
		return clitest.Run(t, consumer.Command(), "", strings.Fields("--zookeeper "+g.brokers.ZooKeeper()+" --topic t "+more)...)
	}
	if got := run("--consumer-property auto.offset.reset=smallest --max-messages 1").OK(t); got != "a\n" {
		t.Errorf("got %q", got)
	}
	run("--group a/b").Fails(t, "without slashes")
	run("--consumer-property offsets.storage=kafka").Fails(t, "offsets.storage")
	if left, err := g.brokers.Session().ConsumerGroups(t.Context()); err != nil || len(left) > 0 {
		t.Errorf("ZooKeeper has the groups %q, %v", left, err)
	}
	g.brokers.Stop(0)
	run("").Fails(t, "no broker is registered")
}

func TestTransactionsAndTheInternalTopics(t *testing.T) {
	t.Parallel()
	g := startGroup(t, brokertest.Options{})
	producer, err := kgo.NewClient(kgo.SeedBrokers(g.addr), kgo.TransactionalID("pay"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer producer.Close()
	for i, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: fmt.Append(nil, i)}).FirstErr())
		must(t, producer.EndTransaction(t.Context(), outcome))
	}
	running := g.join("--topic t --from-beginning --isolation-level read_committed --consumer-property auto.commit.interval.ms=10")
	clitest.Eventually(t, "a commit past the last marker", func() bool {
		committed, _ := g.progress()
		return committed == 4
	})
	if running.Interrupt(); running.Wait(t) != (clitest.Result{Out: "1\n", Err: "Processed a total of 1 messages\n"}) {
		t.Errorf("got %+v", running.Wait(t))
	}

	const old, current = "kafka.coordinator.group.GroupMetadataManager$", "org.apache.kafka.tools.consumer."
	for args, line := range map[string]string{
		"__consumer_offsets --formatter " + old + "OffsetsMessageFormatter":                                           `\[g,t,\d\]::\[OffsetMetadata\[\d,.*\],CommitTime \d+,ExpirationTime -1\]`,
		"__consumer_offsets --formatter " + old + "GroupMetadataMessageFormatter":                                     `g::GroupMetadata\(groupId=g, generation=\d, .*\)`,
		"__consumer_offsets --formatter " + current + "OffsetsMessageFormatter":                                       `\{"key":\{"version":1,"data":\{"group":"g","topic":"t",.*\}`,
		"__consumer_offsets --formatter " + current + "GroupMetadataMessageFormatter":                                 `\{"key":\{"version":2,"data":\{"group":"g"\}\},.*\}`,
		"__transaction_state --formatter " + current + "TransactionLogMessageFormatter":                               `\{"key":\{"version":0,"data":\{"transactionalId":"pay"\}\},.*\}`,
		"__transaction_state --formatter kafka.coordinator.transaction.TransactionLog$TransactionLogMessageFormatter": `pay::TransactionMetadata\(transactionalId=pay, .*\)`,
	} {
		got := g.consume("--from-beginning --max-messages 5 --topic " + args).Wait(t).OK(t)
		if !regexp.MustCompile(`^(` + line + `\n)+$`).MatchString(got) {
			t.Errorf("%s gave %q", args, got)
		}
	}
	const undecodable = "--topic t --from-beginning --max-messages 2 --formatter OffsetsMessageFormatter"
	g.consume(undecodable).Wait(t).Fails(t, "offset 0 of t-0", "--skip-message-on-error")
	if result := g.consume(undecodable + " --skip-message-on-error").Wait(t); result.OK(t) != "" || strings.Count(result.Err, "cannot decode") != 2 {
		t.Errorf("got %+v", result)
	}
}

// Offset 0 has been deleted, and one key is empty.
func TestPartitionWithKeysAndTimestampsAsInKafka(t *testing.T) {
	t.Parallel()
	g := startGroup(t, brokertest.Options{})
	producer, err := kgo.NewClient(kgo.SeedBrokers(g.addr), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer producer.Close()
	for i, key := range []string{"deleted", "東京-169", "", "beyond"} {
		record := &kgo.Record{Topic: "t", Partition: 2, Key: []byte(key), Value: []byte("naïve"), Timestamp: time.UnixMilli(1510000004030 + int64(i))}
		must(t, producer.ProduceSync(t.Context(), record).FirstErr())
	}
	var before kadm.Offsets
	before.AddOffset("t", 2, 1, -1)
	_, err = kadm.NewClient(producer).DeleteRecords(t.Context(), before)
	must(t, err)
	g.prints("--topic t --partition 2 --offset 0 --max-messages 2 --property print.key=true --property print.timestamp=true",
		"CreateTime:1510000004031\t東京-169\tnaïve\nCreateTime:1510000004032\t\tnaïve\n")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
