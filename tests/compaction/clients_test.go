package compaction_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// A reader returns the first count records from an offset, as a read_committed consumer where it can be one.
type reader func(t *testing.T, p topic, from int64, count int) []string

var readers = map[string]reader{
	"franz-go":        readWithFranz,
	"sarama 0.10.2":   readWithSarama(sarama.V0_10_2_0),
	"sarama 0.11.0.2": readWithSarama(sarama.V0_11_0_2),
	"sarama 2.8":      readWithSarama(sarama.V2_8_0_0),
	"kcat":            readWithKcat,
}

func readWithFranz(t *testing.T, p topic, from int64, count int) (words []string) {
	client := p.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(1),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{p.name: {0: kgo.NewOffset().At(from)}}))
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	defer cancel()
	for len(words) < count {
		fetches := client.PollFetches(ctx)
		probe.Must(t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) { words = append(words, word(r.Offset, r.Key, r.Value)) })
	}
	return words
}

func readWithSarama(version sarama.KafkaVersion) reader {
	return func(t *testing.T, p topic, from int64, count int) (words []string) {
		config := sarama.NewConfig()
		config.Version, config.Consumer.MaxWaitTime = version, 100*time.Millisecond
		if version.IsAtLeast(sarama.V0_11_0_0) {
			config.Consumer.IsolationLevel = sarama.ReadCommitted
		}
		consumer, err := sarama.NewConsumer(p.Addrs(), config)
		probe.Must(t, err)
		defer consumer.Close()
		partition, err := consumer.ConsumePartition(p.name, 0, from)
		probe.Must(t, err)
		defer partition.Close()
		for patience := time.After(probe.Patience); len(words) < count; {
			select {
			case m := <-partition.Messages():
				words = append(words, word(m.Offset, m.Key, m.Value))
			case <-patience:
				t.Fatalf("got only %v", words)
			}
		}
		return words
	}
}

// readWithKcat goes on until it has seen the end of the log.
func readWithKcat(t *testing.T, p topic, from int64, _ int) []string {
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(t, "kcat")
	}
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	defer cancel()
	kcat := exec.CommandContext(ctx, "kcat", "-C", "-b", p.Addrs()[0], "-t", p.name, "-p", "0", "-o", fmt.Sprint(from), "-e", "-Z",
		"-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10", "-f", `%o:%k=%s\n`)
	kcat.Env = []string{"HOME=" + t.TempDir()} // keeps the user's kcat.conf out
	out, err := kcat.Output()
	probe.Must(t, err)
	return strings.Fields(strings.ReplaceAll(string(out), "=NULL", ""))
}

// wantRead checks what every client gets from an offset.
func (p topic) wantRead(from int64, want string) {
	p.t.Helper()
	for name, read := range readers {
		p.t.Run(fmt.Sprintf("%s from %d", name, from), func(t *testing.T) {
			words := strings.Fields(want)
			probe.Equal(t, "records", read(t, p, from, len(words)), words)
		})
	}
}

func TestFetchInsideAGapGetsLaterRecordsInEveryCodec(t *testing.T) {
	k := start(t, 1, nil)
	p := k.create(nil, 0)
	conn := k.dial(0)
	for _, codec := range []probe.Codec{probe.Uncompressed, probe.Gzip, probe.Snappy, probe.LZ4} {
		name := codec.String()
		records := recordsOf([]string{"a=" + name, name + "=1", "gone" + name + "=1", "gone" + name, "b=" + name})
		probe.Code(t, "Produce", conn.TryProduce(probe.ProduceVersion, p.name, probe.Encode(2, codec, records)).ErrorCode, nil)
	}
	const tail = "11:snappy=1 13:gonesnappy 15:a=lz4 16:lz4=1 18:gonelz4 19:b=lz4"
	all := fmt.Sprintf("1:%v=1 3:gone%[1]v 6:gzip=1 8:gonegzip %s", probe.Uncompressed, tail)
	p.awaitStored(all, 0)
	probe.Equal(t, "log start", conn.Offset(p.name, probe.Earliest), 0)
	p.wantRead(0, all)
	p.wantRead(9, tail)
}

func TestReaderGetsToTheEndThoughTheLastRecordsAreGone(t *testing.T) {
	k := start(t, 1, probe.Settings{"log.cleaner.delete.retention.ms": "0"})
	p := k.create(nil, 0)
	p.write(0, "a=1", "b=1")
	p.write(0, "b")
	p.awaitStored("0:a=1", 0)
	probe.Equal(t, "records up to the end", readWithKcat(t, p, 0, 1), []string{"0:a=1"})
	p.write(0, "c=1")
	p.wantRead(1, "3:c=1")
}

func TestIdempotentProducerGoesOnAfterItsRecordsAreGone(t *testing.T) {
	k := start(t, 1, nil)
	p := k.create(nil, 0)
	producer := p.client(kgo.StopProducerOnDataLossDetected())
	probe.Must(t, producer.ProduceSync(t.Context(), kgo.KeyStringRecord("a", "1")).FirstErr())
	p.write(0, "a=2")
	p.awaitStored("1:a=2", 0)
	k.Stop(0)
	k.Restart(0)
	probe.Must(t, producer.ProduceSync(t.Context(), kgo.KeyStringRecord("b", "1")).FirstErr())
	p.wantRead(0, "1:a=2 2:b=1")
}

func TestAbortedRecordsAndSpentMarkersGo(t *testing.T) {
	k := start(t, 1, probe.Settings{"log.cleaner.delete.retention.ms": "0", "transaction.state.log.num.partitions": "1"})
	p := k.create(nil, 0)
	producer := p.client(kgo.TransactionalID("ledger"))
	for _, step := range []struct {
		key, value string
		end        kgo.TransactionEndTry
	}{{"a", "1", kgo.TryCommit}, {"b", "1", kgo.TryCommit}, {"a", "2", kgo.TryAbort}, {"b", "2", kgo.TryCommit}} {
		probe.Must(t, producer.BeginTransaction())
		probe.Must(t, producer.ProduceSync(t.Context(), kgo.KeyStringRecord(step.key, step.value)).FirstErr())
		probe.Must(t, producer.EndTransaction(t.Context(), step.end))
	}
	p.awaitStored("0:a=1 1:MARKER 6:b=2 7:MARKER", 0)
	p.wantRead(0, "0:a=1 6:b=2")
}

func TestNothingIsCompactedWithoutTheCleanerOrThePolicy(t *testing.T) {
	k := start(t, 1, probe.Settings{"log.cleaner.enable": "false"})
	compacted, other := k.create(probe.Settings{"segment.bytes": "100"}, 0), k.create(probe.Settings{"cleanup.policy": "delete", "segment.bytes": "100"}, 0)
	for _, pair := range []string{"a=1", "a=2", "a=3"} {
		compacted.write(0, pair)
		other.write(0, pair)
	}
	compacted.wantRead(0, "0:a=1 1:a=2 2:a=3")
	k.Stop(0)
	k.Configure(0, probe.Settings{"log.cleaner.enable": "true", "log.cleaner.threads": "2"})
	k.Restart(0)
	compacted.awaitStored("2:a=3", 0)
	k.awaitCleaner(0)
	probe.Equal(t, "the topic that only deletes", other.stored(0), "0:a=1 1:a=2 2:a=3")
}

func TestClientsReadOldFormatsThatCompactionHasMixedWithBatches(t *testing.T) {
	k := start(t, 1, nil)
	p := k.create(nil, 0)
	k.Stop(0)
	var segment []byte
	var next int64
	for _, entry := range []struct {
		magic int8
		codec probe.Codec
		pairs []string
	}{
		{1, probe.Snappy, []string{"a=1", "b=1"}},
		{1, probe.Uncompressed, []string{"c=1", "d=1"}},
		{0, probe.Gzip, []string{"a=2", "e=1", "f=1"}},
		{0, probe.Uncompressed, []string{"d", "e=2"}},
		{0, probe.Gzip, []string{"g=1", "h=1"}},
	} {
		segment = append(segment, probe.Encode(entry.magic, entry.codec, probe.Numbered(next, recordsOf(entry.pairs)))...)
		next += int64(len(entry.pairs))
	}
	probe.Must(t, vfs.WriteFile(k.disks[0], "/data/"+p.name+"-0/00000000000000000000.log", segment))
	k.Restart(0)
	const want = "1:b=1 2:c=1 4:a=2 6:f=1 7:d 8:e=2 9:g=1 10:h=1"
	p.awaitStored(want, 0)
	p.wantRead(0, want)
}

func TestCommittedOffsetsSurviveTheCompactionOfTheirTopic(t *testing.T) {
	k := start(t, 1, probe.Settings{"log.cleanup.policy": "delete", "offsets.topic.num.partitions": "1"})
	p := k.create(nil, 0)
	admin := kadm.NewClient(p.client())
	for offset := range int64(20) {
		var offsets kadm.Offsets
		offsets.AddOffset(p.name, 0, offset, -1)
		probe.Must(t, admin.CommitAllOffsets(t.Context(), "billing", offsets))
	}
	probe.Eventually(t, "only the last commit is stored", func() bool { return strings.HasPrefix(topic{k, "__consumer_offsets"}.stored(0), "19:") })
	k.Stop(0)
	k.Restart(0)
	fetched, err := admin.FetchOffsets(t.Context(), "billing")
	probe.Must(t, err)
	probe.Equal(t, "committed offset", fetched[p.name][0].At, 19)
}
