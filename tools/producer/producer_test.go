package producer

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

func startBroker(t *testing.T, settings map[string]string) string {
	return brokertest.Start(t, brokertest.Options{Settings: settings}).Addrs()[0]
}

func args(addr, topic, more string) []string {
	return append([]string{"--broker-list", addr, "--topic", topic}, strings.Fields(more)...)
}

func produce(t *testing.T, addr, topic, input, more string) clitest.Result {
	t.Helper()
	return clitest.Run(t, Command(), input, args(addr, topic, more)...)
}

// stored waits for at least count records.
func stored(t *testing.T, addr, topic string, count int) []*kgo.Record {
	t.Helper()
	c, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.ConsumeTopics(topic))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), clitest.Patience)
	defer cancel()
	var records []*kgo.Record
	for len(records) < count {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("after %d of %d records: %v", len(records), count, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

func expectValues(t *testing.T, addr, topic string, want ...string) {
	t.Helper()
	var got []string
	for _, record := range stored(t, addr, topic, len(want)) {
		if record.Value == nil {
			t.Errorf("offset %d is a tombstone", record.Offset)
		}
		got = append(got, string(record.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("stored %d values %.40q, want %d %.40q", len(got), got[:min(len(got), 9)], len(want), want[:min(len(want), 9)])
	}
}

func numbered(count int) []string {
	lines := make([]string, count)
	for i := range lines {
		lines[i] = fmt.Sprintf("line %d", i+1)
	}
	return lines
}

func TestLinesArriveInOrderAtEveryAcks(t *testing.T) {
	addr := startBroker(t, nil)
	lines := append(numbered(20_000), "", "\xff\x00", strings.Repeat("long", 250_000), "no newline")
	for _, acks := range []string{"-1", "1", "0"} {
		if result := produce(t, addr, "acks"+acks, strings.Join(lines, "\r\n"), "--request-required-acks "+acks); result != (clitest.Result{}) {
			t.Fatalf("got %+v", result)
		}
		expectValues(t, addr, "acks"+acks, lines...)
	}
}

func TestIdempotentAndUncompressedUnlessAsked(t *testing.T) {
	addr := startBroker(t, nil)
	for codec, flags := range []string{"--sync", "--compression-codec", "--compression-codec snappy", "--compression-codec=lz4", "--producer-property compression.type=zstd"} {
		topic := fmt.Sprint("codec", codec)
		produce(t, addr, topic, strings.Repeat("a", 1000), flags).OK(t)
		if record := stored(t, addr, topic, 1)[0]; int(record.Attrs.CompressionType()) != codec || record.ProducerID < 0 {
			t.Errorf("%s stored codec %d, producer id %d", flags, record.Attrs.CompressionType(), record.ProducerID)
		}
	}
}

func TestKeysHashAsInJavaAndTheRestTakeTurns(t *testing.T) {
	addr := startBroker(t, map[string]string{"num.partitions": "3"})
	// Where Apache Kafka's console producer puts these keys.
	want := map[string]int32{"cherry": 2, "damson": 2, "": 0, "apple": 1, "banana": 1, "elderberry": 1, "fig": 1, "東京": 1}
	var input strings.Builder
	for key := range want {
		input.WriteString(key + "=v\n")
	}
	produce(t, addr, "keyed", input.String(), "--property parse.key=true --property key.separator==").OK(t)
	for _, record := range stored(t, addr, "keyed", len(want)) {
		if record.Partition != want[string(record.Key)] {
			t.Errorf("key %q went to partition %d", record.Key, record.Partition)
		}
	}

	produce(t, addr, "keyless", strings.Join(numbered(30), "\n"), "").OK(t)
	var counts [3]int
	for _, record := range stored(t, addr, "keyless", 30) {
		counts[record.Partition]++
	}
	if counts != [3]int{10, 10, 10} {
		t.Errorf("the partitions got %v", counts)
	}
}

func TestHeadersKeysAndNulls(t *testing.T) {
	addr := startBroker(t, nil)
	produce(t, addr, "t", "a:1,b:NULL,c:x:y\tk\tv\tw\nNULL\tNULL\tNULL\nbare\nflag\t\t\n",
		"--property parse.headers=true --property parse.key=true --property null.marker=NULL --property ignore.error=true").OK(t)
	show := func(field []byte) string {
		if field == nil {
			return "null"
		}
		return fmt.Sprintf("%q", field)
	}
	var got []string
	for _, record := range stored(t, addr, "t", 4) {
		line := ""
		for _, header := range record.Headers {
			line += header.Key + "=" + show(header.Value) + " "
		}
		got = append(got, line+show(record.Key)+" "+show(record.Value))
	}
	if want := []string{`a="1" b=null c="x:y" "k" "v\tw"`, `null null`, `null "bare"`, `flag=null "" ""`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLineWithoutAKeyStopsAfterTheLinesBeforeIt(t *testing.T) {
	addr := startBroker(t, nil)
	produce(t, addr, "t", "k\t1\nbare\nk\t3\n", "--property parse.key=true").Fails(t, "line 2", "key.separator")
	expectValues(t, addr, "t", "1")
}

func TestTooLargeLineIsNamedAndTheRestArrive(t *testing.T) {
	for _, limit := range []string{"message.max.bytes", "log.segment.bytes"} {
		addr := startBroker(t, map[string]string{limit: "2000"})
		for _, size := range []int{1990, 200_000} { // too large only with its framing, and by far
			topic, lines := fmt.Sprint("size", size), numbered(400)
			input := slices.Insert(slices.Clone(lines), 200, strings.Repeat("x", size))
			produce(t, addr, topic, strings.Join(input, "\n"), "").Fails(t, "line 201 ", "2000 bytes")
			expectValues(t, addr, topic, lines...)
		}
	}
}

func TestEachLineIsSentAsItComes(t *testing.T) {
	addr := startBroker(t, nil)
	produce(t, addr, "t", "", "").OK(t)
	input, typing := io.Pipe()
	defer typing.Close()
	running := clitest.Start(t, Command(), input, args(addr, "t", "")...)
	fmt.Fprint(typing, "one\ntw")
	expectValues(t, addr, "t", "one")
	running.Interrupt()
	running.Wait(t).Fails(t, "from line 2")
}

// startBehindProxy returns the broker's own address, and the proxy that it advertises.
func startBehindProxy(t *testing.T) (string, *zktest.Proxy) {
	addr := zktest.FreeAddr(t)
	proxy := zktest.NewProxy(t, addr)
	startBroker(t, map[string]string{"listeners": "PLAINTEXT://" + addr, "advertised.listeners": "PLAINTEXT://" + proxy.Addr()})
	return addr, proxy
}

func TestLostBrokerFailsTheUnacknowledgedLines(t *testing.T) {
	for name, lose := range map[string]func(*zktest.Proxy){"cut": (*zktest.Proxy).Cut, "silent": (*zktest.Proxy).StallReplies} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, proxy := startBehindProxy(t)
			produce(t, addr, "t", "", "").OK(t)
			input, typing := io.Pipe()
			defer typing.Close()
			running := clitest.Start(t, Command(), input, args(addr, "t", "--sync --producer-property delivery.timeout.ms=3000")...)
			fmt.Fprintln(typing, "one")
			fmt.Fprint(typing, "tw") // taken only once the first line is acknowledged
			lose(proxy)
			lost := time.Now()
			fmt.Fprintln(typing, "o")
			running.Wait(t).Fails(t, "not acknowledged", "being line 2")
			if took := time.Since(lost); took > 25*time.Second {
				t.Errorf("it gave up after %v, so by request.timeout.ms", took)
			}
			proxy.Restore()
		})
	}
}

func TestRefusals(t *testing.T) {
	addr := startBroker(t, map[string]string{"auto.create.topics.enable": "false"})
	produce(t, addr, "missing", "x", "").Fails(t, "does not exist")
	for flags, want := range map[string]string{
		"--compression-codec rar":                                               "gzip",
		"--request-required-acks 2":                                             "acks",
		"--property parse.key=yes":                                              "true or false",
		"--property key.separator=":                                             "empty",
		"--producer-property transactional.id=a":                                "not supported",
		"--request-required-acks 1 --producer-property enable.idempotence=true": "acks=all",
	} {
		produce(t, addr, "t", "x", flags).Fails(t, want)
	}
}
