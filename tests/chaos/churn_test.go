//go:build compat && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// churnTopic is what passing producers write and passing groups read. The names of all that passes begin with it.
const churnTopic = "churn"

// churn is something that comes and goes, each time under a new name.
type churn struct {
	name   string
	period time.Duration
	once   func(c *cluster, ctx context.Context, name string) error
}

var churns = []churn{
	{"connections", 100 * time.Millisecond, (*cluster).connectBriefly},
	{"producers", 500 * time.Millisecond, func(c *cluster, ctx context.Context, name string) error {
		return c.produceBriefly(ctx, name, churnTopic)
	}},
	{"transactional ids", time.Second, (*cluster).transactBriefly},
	{"groups", time.Second, (*cluster).consumeBriefly},
	{"topics", 2 * time.Second, (*cluster).useTopicBriefly},
}

// repeat goes on until ctx ends, and counts how it went.
func (ch churn) repeat(ctx context.Context, c *cluster) (done, failed int) {
	for tick := time.Tick(ch.period); ctx.Err() == nil; <-tick {
		name := fmt.Sprint(churnTopic, "-", done+failed)
		attempt, cancel := context.WithTimeout(c.t.Context(), recovery/4)
		if err := ch.once(c, attempt, name); err != nil {
			c.journal.Printf("churn of %s: %s: %v", ch.name, name, err)
			failed++
		} else {
			done++
		}
		cancel()
	}
	return done, failed
}

func (c *cluster) withClient(name string, use func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.addrs()...), kgo.ClientID(name), kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// connectBriefly hangs up on every broker in the middle of a request.
func (c *cluster) connectBriefly(ctx context.Context, _ string) error {
	for _, addr := range c.addrs() {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		_, err = conn.Write([]byte{0, 0, 0, 20, 0, 18}) // a length, and the key of ApiVersions
		if err := errors.Join(err, conn.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) produceBriefly(ctx context.Context, name, topic string) error {
	return c.withClient(name, func(client *kgo.Client) error {
		return client.ProduceSync(ctx, kgo.KeyStringRecord(name, name)).FirstErr()
	}, kgo.DefaultProduceTopic(topic))
}

func (c *cluster) transactBriefly(ctx context.Context, name string) error {
	return c.withClient(name, func(client *kgo.Client) error {
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		return errors.Join(client.ProduceSync(ctx, kgo.KeyStringRecord(name, name)).FirstErr(), client.EndTransaction(ctx, kgo.TryCommit))
	}, kgo.DefaultProduceTopic(churnTopic), kgo.TransactionalID(name))
}

// consumeBriefly leaves a group behind, with offsets that have to expire.
func (c *cluster) consumeBriefly(ctx context.Context, name string) error {
	return c.withClient(name, func(client *kgo.Client) error {
		fetches := client.PollRecords(ctx, 1)
		return errors.Join(fetches.Err(), client.CommitRecords(ctx, fetches.Records()...))
	}, kgo.ConsumerGroup(name), kgo.ConsumeTopics(churnTopic), kgo.DisableAutoCommit(), kgo.FetchMaxWait(200*time.Millisecond))
}

func (c *cluster) useTopicBriefly(ctx context.Context, name string) error {
	return c.withClient(name, func(client *kgo.Client) error {
		admin := kadm.NewClient(client)
		if _, err := admin.CreateTopic(ctx, 2, 3, nil, name); err != nil {
			return err
		}
		produceErr := c.produceBriefly(ctx, name, name)
		_, err := admin.DeleteTopic(ctx, name)
		return errors.Join(produceErr, err)
	})
}
