package limits_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
)

// longStall is far above the usual wait, for busy machines, and well below the time after which the broker drops stalled requests anyway.
const longStall = 10 * time.Second

// bystander is a healthy client that writes records to a topic of its own and reads them back.
type bystander struct {
	*kgo.Client
	value []byte
	// disconnects would otherwise be hidden by retries.
	disconnects atomic.Int32
}

func (b *bystander) OnBrokerDisconnect(kgo.BrokerMetadata, net.Conn) { b.disconnects.Add(1) }

func newBystander(t *testing.T, p *process) *bystander {
	b, topic := &bystander{value: make([]byte, megabyte)}, probe.Dial(t, p.addr).CreateTopic(1, nil)
	_, _ = rand.Read(b.value)
	var err error
	b.Client, err = kgo.NewClient(kgo.SeedBrokers(p.addr), kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic), kgo.WithHooks(b),
		kgo.ProducerBatchMaxBytes(1<<20), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.ConnIdleTimeout(10*time.Minute))
	probe.Must(t, err)
	t.Cleanup(b.Close)
	return b
}

// roundTrip returns how long a record of this size takes to be stored and read back.
func (b *bystander) roundTrip(size int) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(context.Background(), longStall)
	defer cancel()
	began, produced := time.Now(), make(chan error, 1)
	b.Produce(ctx, kgo.SliceRecord(b.value[:size]), func(_ *kgo.Record, err error) { produced <- err })
	fetches := b.PollRecords(ctx, 1)
	if err := fetches.Err(); err != nil {
		return 0, fmt.Errorf("a record of %d bytes did not come back: %w", size, err)
	}
	if !bytes.Equal(fetches.Records()[0].Value, b.value[:size]) || b.disconnects.Load() > 0 {
		return 0, errors.New("the wrong record came back, or a connection was lost")
	}
	err := <-produced
	return time.Since(began), err
}

// work sends small records and large ones until ctx ends, and returns the longest round trip.
func (b *bystander) work(ctx context.Context) (longest time.Duration, err error) {
	pace := time.NewTicker(40 * time.Millisecond)
	defer pace.Stop()
	for ctx.Err() == nil {
		for _, size := range []int{100, 100, 10_000, 100, megabyte} {
			took, err := b.roundTrip(size)
			if err != nil {
				return 0, err
			}
			longest = max(longest, took)
			<-pace.C
		}
	}
	return longest, nil
}
