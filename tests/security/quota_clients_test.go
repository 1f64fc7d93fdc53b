package security

import (
	"context"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	shopify "github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// Each client moves four seconds' worth, in batches of half a second's worth at most. All but the last wait for the quota.
const (
	clientRate    = 20_000
	clientRecords = 8
)

var clientValue = strings.Repeat("x", clientRate/2)

func TestRealClientsAreHeldToTheirQuotas(t *testing.T) {
	t.Parallel()
	rate := strconv.Itoa(clientRate)
	for name, open := range map[string]func(quotaCluster) (produce, consume func()){"franz-go": limitedFranz, "sarama": limitedSarama, "kcat": limitedKcat} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startLimited(t, shortWindows, probe.Settings{"producer_byte_rate": rate, "consumer_byte_rate": rate})
			produce, consume := open(c)
			wantSlow(t, 1400*time.Millisecond, produce)
			probe.Equal(t, "records stored", c.stored(), clientRecords)
			wantSlow(t, 1400*time.Millisecond, consume)
			wantNoThrottle(t, namedConn{c.Dial(t), "other"}.ask(11, probe.FetchRequest(c.topic, 0)))
		})
	}
}

type throttleCount struct{ atomic.Int32 }

func (n *throttleCount) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { n.Add(1) }

func limitedFranz(c quotaCluster) (produce, consume func()) {
	ctx, cancel := context.WithTimeout(c.t.Context(), probe.Patience)
	c.t.Cleanup(cancel)
	throttles := new(throttleCount)
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addr()), kgo.ClientID(limitedID), kgo.WithHooks(throttles),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.FetchMaxPartitionBytes(1))
	probe.Must(c.t, err)
	c.t.Cleanup(client.Close)
	return func() {
			for range clientRecords {
				probe.Must(c.t, client.ProduceSync(ctx, &kgo.Record{Topic: c.topic, Value: []byte(clientValue)}).FirstErr())
			}
		}, func() {
			client.AddConsumeTopics(c.topic)
			for got := 0; got < clientRecords; {
				fetches := client.PollFetches(ctx)
				probe.Must(c.t, fetches.Err())
				got += fetches.NumRecords()
			}
			probe.Equal(c.t, "told of throttles", throttles.Load() > 0, true)
		}
}

// limitedSarama speaks the versions of Kafka 1.0, and takes no notice of throttle times.
func limitedSarama(c quotaCluster) (produce, consume func()) {
	config := shopify.NewConfig()
	config.ClientID, config.Producer.Return.Successes, config.Consumer.Fetch.Default = limitedID, true, 1
	return func() {
			producer, err := shopify.NewSyncProducer([]string{c.Addr()}, config)
			probe.Must(c.t, err)
			defer producer.Close()
			for range clientRecords {
				_, _, err := producer.SendMessage(&shopify.ProducerMessage{Topic: c.topic, Value: shopify.StringEncoder(clientValue)})
				probe.Must(c.t, err)
			}
		}, func() {
			consumer, err := shopify.NewConsumer([]string{c.Addr()}, config)
			probe.Must(c.t, err)
			defer consumer.Close()
			partition, err := consumer.ConsumePartition(c.topic, 0, shopify.OffsetOldest)
			probe.Must(c.t, err)
			defer partition.Close()
			for range clientRecords {
				select {
				case <-partition.Messages():
				case <-time.After(probe.Patience):
					c.t.Fatal("the consumer has stalled")
				}
			}
		}
}

func limitedKcat(c quotaCluster) (produce, consume func()) {
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(c.t, "kcat")
	}
	records := strings.Repeat(clientValue+"\n", clientRecords)
	run := func(input string, args ...string) string {
		ctx, cancel := context.WithTimeout(c.t.Context(), probe.Patience)
		defer cancel()
		cmd := exec.CommandContext(ctx, "kcat", append(args, "-q", "-b", c.Addr(), "-t", c.topic, "-X", "client.id="+limitedID)...)
		cmd.Env, cmd.Stdin = []string{"HOME=" + c.t.TempDir()}, strings.NewReader(input)
		out, err := cmd.Output()
		probe.Must(c.t, err)
		return string(out)
	}
	return func() { run(records, "-P", "-X", "batch.num.messages=1") }, func() {
		got := run("", "-C", "-o", "beginning", "-c", strconv.Itoa(clientRecords), "-X", "fetch.message.max.bytes=1")
		probe.Equal(c.t, "all records came back", got == records, true)
	}
}
