package mirror_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli/clitest"
	"gregor/tools/mirror"
)

func TestRecordsArriveUnchangedInTopicsThatAreCreatedAndGrown(t *testing.T) {
	p := startPair(t)
	p.source.create("orders", 3, "retention.ms=-1", "segment.ms=999999")
	p.source.create("short", 2)
	p.source.create("orders-private", 1)
	p.source.create("other", 1)
	p.target.create("short", 1)
	records := []*kgo.Record{
		{Key: []byte("k"), Value: []byte("naïve\r\n\xff"), Timestamp: time.UnixMilli(1510000000000), Headers: []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "a"}, {Key: "", Value: []byte{}}}},
		{Key: []byte("tombstone"), Timestamp: time.UnixMilli(5)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(-1)},
	}
	for _, r := range records {
		r.Topic, r.Partition = "orders", 2
	}
	must(t, p.source.client(kgo.ProducerBatchCompression(kgo.GzipCompression())).ProduceSync(t.Context(), records...).FirstErr())
	p.source.produce(values("short", 1, "s")...)

	running := p.mirror("--whitelist", "orders.*,short,__.*", "--exclude", ".*-private", "--num.streams", "2", "--new.consumer")
	for i, got := range p.target.read("orders", 2, len(records)) {
		want := records[i]
		if !reflect.DeepEqual([]any{got.Key, got.Value, got.Headers, got.Timestamp.UnixMilli()}, []any{want.Key, want.Value, want.Headers, want.Timestamp.UnixMilli()}) {
			t.Errorf("record %d is %+v, want %+v", i, got, want)
		}
	}
	p.target.holds("short", 1, "s")
	p.source.awaitCommit("short", 0, 0)

	p.source.create("orders-new", 1)
	p.source.produce(values("orders-new", 0, "n")...)
	p.target.holds("orders-new", 0, "n")
	_, err := p.source.admin.UpdatePartitions(t.Context(), 3, "short")
	must(t, err)
	p.source.produce(values("short", 2, "added")...)
	p.target.holds("short", 2, "added")

	result := stop(t, running)
	for _, want := range []string{"Created topic orders on the target, with 3 partitions.\n", "Raised topic short on the target from 1 to 2 partitions.\n", "Mirrored 6 records.\n"} {
		if !strings.Contains(result.OK(t), want) || result.Err != "" {
			t.Errorf("got %+v, want %q and no warning", result, want)
		}
	}
	topics, err := kadm.NewClient(p.target.client()).ListTopicsWithInternal(t.Context())
	if names := topics.Names(); err != nil || !slices.Equal(names, []string{"orders", "orders-new", "short"}) {
		t.Errorf("the target has %v (%v)", names, err)
	}
	configs, err := p.target.admin.DescribeTopicConfigs(t.Context(), "orders")
	must(t, err)
	for _, config := range configs[0].Configs {
		if config.Key == "retention.ms" && config.MaybeValue() != "-1" || config.Key == "segment.ms" && config.MaybeValue() == "999999" {
			t.Errorf("the target has %s=%s", config.Key, config.MaybeValue())
		}
	}
}

func TestAbortedAndOpenTransactionsAreNotCopied(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	a, b := p.source.client(kgo.TransactionalID("a")), p.source.client(kgo.TransactionalID("b"))
	begin := func(client *kgo.Client, value string) {
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(t.Context(), values("t", 0, value)...).FirstErr())
	}
	begin(a, "aborted")
	begin(b, "committed")
	must(t, a.EndTransaction(t.Context(), kgo.TryAbort))
	must(t, b.EndTransaction(t.Context(), kgo.TryCommit))
	begin(a, "after the abort")
	must(t, a.EndTransaction(t.Context(), kgo.TryCommit))
	clitest.Eventually(t, "the markers", func() bool { return p.source.end("t", 0) == 6 })
	begin(b, "open")

	running := p.mirror("--include", "t")
	p.source.awaitCommit("t", 0, 6)
	p.target.holds("t", 0, "committed", "after the abort")
	must(t, b.EndTransaction(t.Context(), kgo.TryAbort))
	p.source.awaitCommit("t", 0, 8)
	stop(t, running).OK(t)
	p.target.holds("t", 0, "committed", "after the abort")

	p.consumer = "group.id=second\nisolation.level=read_uncommitted"
	p.mirror("--include", "t")
	p.target.holds("t", 0, "committed", "after the abort", "aborted", "committed", "after the abort", "open")
}

func TestNothingIsCommittedThatTheTargetHasNotAcknowledged(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	p.source.produce(values("t", 0, "a")...)
	running := p.mirror("--include", "t")
	p.source.awaitCommit("t", 0, 1)

	p.target.Crash(0)
	p.source.produce(values("t", 0, "b", "c")...)
	running.Err.Await(t, "cannot reach broker")
	stop(t, running).OK(t)
	if offset := p.source.committed("t", 0); offset != 1 {
		t.Errorf("offset %d is committed", offset)
	}

	p.target.Restart(0)
	p.mirror("--include", "t")
	p.target.holds("t", 0, "a", "b", "c")
}

func TestFailoversOnBothSidesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	p := &pair{t: t, source: startCluster(t, 2), target: startCluster(t, 2), producer: "max.request.size=100"}
	p.source.create("t", 2)
	const each = 500
	send := func(round int) {
		texts := numbers(round*each, (round+1)*each)
		p.source.produce(append(values("t", 0, texts...), values("t", 1, texts...)...)...)
	}
	send(0)
	p.mirror("--include", "t")
	p.target.read("t", 0, 1)
	p.target.Crash(0)
	send(1)
	p.target.holds("t", 0, numbers(0, 2*each)...)
	p.source.awaitCommit("t", 0, 2*each)
	p.source.awaitCommit("t", 1, 2*each)
	p.source.Crash(1)
	send(2)
	p.target.holds("t", 0, numbers(0, 3*each)...)
	p.target.holds("t", 1, numbers(0, 3*each)...)
}

func TestMirrorsOfOneGroupShareThePartitionsAndHandThemOver(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 2)
	send := func(round int) {
		for partition := range int32(2) {
			p.source.produce(values("t", partition, fmt.Sprint(round))...)
			p.target.holds("t", partition, numbers(0, round+1)...)
		}
	}
	first := p.mirror("--include", "t")
	send(0)
	second := p.mirror("--include", "t")
	clitest.Eventually(t, "two members", func() bool {
		groups, _ := p.source.admin.DescribeGroups(t.Context(), "mirror")
		return groups["mirror"].State == "Stable" && len(groups["mirror"].Members) == 2
	})
	send(1)
	if out := stop(t, first).OK(t); !strings.HasSuffix(out, "Mirrored 3 records.\n") {
		t.Errorf("the first printed %q", out)
	}
	send(2)
	stop(t, second).OK(t)
}

func TestARefusedRecordStopsTheMirrorJustBeforeIt(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	p.target.create("t", 1, "max.message.bytes=300")
	before, after := numbers(0, 100), numbers(100, 200)
	p.source.produce(values("t", 0, slices.Concat(before, []string{strings.Repeat("x", 400)}, after)...)...)

	p.mirror("--include", "t").Wait(t).Fails(t, "offset 100 of t-0", "max.message.bytes")
	p.target.holds("t", 0, before...)
	p.source.awaitCommit("t", 0, 100)

	running := p.mirror("--include", "t", "--abort.on.send.failure", "false")
	p.target.holds("t", 0, slices.Concat(before, after)...)
	stop(t, running).Fails(t, "left out", "offset 100 of t-0")
}

func TestRecordsDeletedBeforeTheyWereCopiedAreReported(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	deleteBelow := func(offset int64) {
		var offsets kadm.Offsets
		offsets.AddOffset("t", 0, offset, -1)
		deleted, err := p.source.admin.DeleteRecords(t.Context(), offsets)
		must(t, err)
		must(t, deleted.Error())
	}
	p.source.produce(values("t", 0, "0", "1")...)
	deleteBelow(1)
	running := p.mirror("--include", "t")
	p.target.holds("t", 0, "1")
	stop(t, running).OK(t)

	p.source.produce(values("t", 0, "2", "3", "4")...)
	deleteBelow(4)
	p.consumer = "auto.offset.reset=none"
	p.mirror("--include", "t").Wait(t).Fails(t, "t-0", "offsets 2 to 3 were deleted")
	p.consumer = ""
	running = p.mirror("--include", "t")
	p.target.holds("t", 0, "1", "4")
	stop(t, running).Fails(t, "t-0", "offsets 2 to 3 were deleted")
}

func TestATopicCreatedAgainIsCopiedFromItsBeginning(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	p.source.produce(values("t", 0, "old")...)
	running := p.mirror("--include", "t")
	p.target.holds("t", 0, "old")
	stop(t, running).OK(t)

	_, err := p.source.admin.DeleteTopic(t.Context(), "t")
	must(t, err)
	p.source.create("t", 1)
	p.source.produce(values("t", 0, "new", "newer")...)
	p.mirror("--include", "t")
	p.target.holds("t", 0, "old", "new", "newer")
}

func TestLatestSkipsOnlyWhatWasThereAtTheStart(t *testing.T) {
	p := startPair(t)
	p.source.create("t", 1)
	p.target.create("t", 1, "message.timestamp.type=LogAppendTime")
	p.source.produce(values("t", 0, "old")...)
	p.consumer, p.producer = "auto.offset.reset=latest", "acks=1\ncompression.type=zstd"
	running := p.mirror("--include", "t.*")
	p.source.awaitCommit("t", 0, 1)
	p.source.create("t2", 1)
	p.source.produce(append(values("t", 0, "new"), values("t2", 0, "first")...)...)
	p.target.holds("t", 0, "new")
	p.target.holds("t2", 0, "first")
	running.Err.Await(t, "replaces the timestamps in t-0")
	if codec := p.target.read("t", 0, 1)[0].Attrs.CompressionType(); codec != uint8(kgo.CodecZstd) {
		t.Errorf("the codec is %d", codec)
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	c.create("t", 1)
	other := startCluster(t, 1)
	byName := "bootstrap.servers=" + strings.Replace(c.Addrs()[0], "127.0.0.1", "localhost", 1)
	for _, refused := range []struct{ consumer, producer, args, want string }{
		{"", byName, "--include t", "same cluster"},
		{"", "", "", "--include"},
		{"", "", "--include t(", "pattern"},
		{"", "", "--include t --whitelist t", "cannot be used with"},
		{"", "", "--include t --message.handler a.B", "Java classes"},
		{"", "", "--include t --abort.on.send.failure no", "true or false"},
		{"group.id=", "", "--include t", "group.id is not set"},
		{"bootstrap.servers=\nzookeeper.connect=localhost:2181", "", "--include t", "set bootstrap.servers"},
		{"auto.offset.reset=none", "", "--include t", "no offset in t-0"},
		{"session.timeout.ms=3600000", "", "--include t", "INVALID_SESSION_TIMEOUT"},
		{"", "acks=0", "--include t", "acks=0"},
		{"", "security.protocol=SSL", "--include t", "the target"},
	} {
		p := &pair{t, c, other, refused.consumer, refused.producer}
		p.mirror(strings.Fields(refused.args)...).Wait(t).Fails(t, refused.want)
	}
	clitest.Run(t, mirror.Command(), "", "--include", "t").Fails(t, "--consumer.config")
}
