// Package clients_test has real Kafka clients read each other's records through a broker.
package clients_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

// A client writes and reads partition 0 of a topic.
type client struct {
	name string
	// format is the newest record format that it knows.
	format int8
	// lastCodec is the newest codec that it can write.
	lastCodec probe.Codec
	// stampsItself is set if it cannot be told a record's timestamp.
	stampsItself bool

	write func(t *testing.T, addr, topic string, codec probe.Codec, records []probe.Record)
	// read returns the first count records.
	read func(t *testing.T, addr, topic string, count int) []probe.Record
}

var clients = []client{
	shopifySarama(sarama.V0_8_2_0, 0, probe.Snappy),
	shopifySarama(sarama.V0_10_2_0, 1, probe.LZ4),
	shopifySarama(sarama.V0_11_0_2, 2, probe.LZ4),
	shopifySarama(sarama.V2_8_0_0, 2, probe.Zstd),
	ibmSarama(),
	franzGo,
	kcat,
}

// reads is wider than lastCodec: only zstd is never converted for an old consumer.
func (c client) reads(codec probe.Codec) bool {
	return codec != probe.Zstd || c.lastCodec == probe.Zstd
}

func TestEachClientReadsWhatEveryOtherWrote(t *testing.T) {
	t.Parallel()
	b := probe.Start(t, nil)
	for _, codec := range probe.Codecs(2) {
		t.Run(codec.String(), func(t *testing.T) {
			t.Parallel()
			exchange(t, b, codec)
		})
	}
}

func TestClientsOnApacheZooKeeperWithAHostListAndAChroot(t *testing.T) {
	t.Parallel()
	const chroot = "/kafka/east"
	apache := zktest.Apache(t)
	down := zktest.NewProxy(t, apache)
	down.Cut()
	cluster := brokertest.Start(t, brokertest.Options{ZooKeeper: down.Addr() + "," + apache + chroot})
	topic := exchange(t, probe.Broker{Cluster: cluster}, probe.Snappy)

	session, err := zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{apache}, Chroot: chroot})
	probe.Must(t, err)
	defer session.Close()
	names, err := session.TopicNames(t.Context())
	probe.Must(t, err)
	probe.Equal(t, "topics under the chroot", names, []string{topic})
}

// exchange has every client that knows the codec append to a new topic, and
// then every client read it all. The log on disk is the judge of both.
func exchange(t *testing.T, b probe.Broker, codec probe.Codec) (topic string) {
	topic = b.Dial(t).CreateTopic(1, nil)
	var stored []probe.Batch
	for _, writer := range clients {
		if codec > writer.lastCodec {
			continue
		}
		t.Run(writer.name+" writes", func(t *testing.T) {
			began := time.Now()
			sent := probe.InFormat(writer.format, probe.Numbered(int64(len(probe.Records(stored))), sample(writer.name)))
			writer.write(t, b.Addr(), topic, codec, sent)

			added := b.Stored(t, topic)[len(stored):]
			stored = append(stored, added...)
			for _, batch := range added {
				probe.Equal(t, "stored format", batch.Magic, 2)
				probe.Equal(t, "stored codec", batch.Codec, codec)
			}
			got := probe.Records(added)
			if writer.stampsItself {
				for i, record := range got[:min(len(got), len(sent))] {
					sent[i].Timestamp = min(max(record.Timestamp, began.UnixMilli()), time.Now().UnixMilli())
				}
			}
			probe.SameRecords(t, got, sent)
		})
	}

	want := probe.Records(stored)
	for _, reader := range clients {
		if reader.reads(codec) {
			t.Run(reader.name+" reads", func(t *testing.T) {
				probe.SameRecords(t, reader.read(t, b.Addr(), topic, len(want)), probe.InFormat(reader.format, want))
			})
		}
	}
	return topic
}

// sample returns records of every shape that all clients can send. Each would
// shrink even alone in a batch, since clients send uncompressed what does not.
func sample(writer string) []probe.Record {
	repeated := func(text string, times int) []byte { return []byte(strings.Repeat(text, times)) }
	records := []probe.Record{
		{Value: repeated("no key ", 100)},
		{Key: repeated("no value ", 100)},
		{Key: []byte("键"), Value: repeated("\xff\xc3 is not UTF-8\r\n", 100)},
		{Key: []byte("more than a block of any codec"), Value: repeated("0123456789", 15_000)},
	}
	for i := range 50 {
		records = append(records, probe.Record{Key: fmt.Append(nil, i), Value: repeated(fmt.Sprint(writer, i), 100)})
	}
	first := time.Now().Add(-time.Hour).UnixMilli()
	for i := range records {
		records[i].Timestamp = first + int64(i)
		records[i].Headers = []kmsg.Header{{Key: "writer", Value: []byte(writer)}, {Key: "trace", Value: []byte("1")}}
	}
	return records
}

// millis turns the zero time, by which sarama means none, into Kafka's -1.
func millis(timestamp time.Time) int64 {
	if timestamp.IsZero() {
		return probe.NoTimestamp
	}
	return timestamp.UnixMilli()
}

// receive returns a sarama consumer's next message.
func receive[M any, E error](t *testing.T, messages <-chan M, errors <-chan E) (message M) {
	t.Helper()
	select {
	case message = <-messages:
	case err := <-errors:
		t.Fatal(err)
	case <-time.After(probe.Patience):
		t.Fatal("the next record did not come")
	}
	return message
}
