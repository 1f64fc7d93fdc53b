package takeover

import (
	"errors"
	"maps"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

// recordedACLs is what Kafka 0.11's kafka-acls.sh listed.
const recordedACLs = "Current ACLs for resource `Topic:orders`: \n" +
	" \tUser:alice has Allow permission for operations: Describe from hosts: *\n" +
	"\tUser:alice has Allow permission for operations: Read from hosts: *\n" +
	"\tUser:guest has Deny permission for operations: Write from hosts: 192.0.2.7 \n\n" +
	"Current ACLs for resource `Group:billing`: \n" +
	" \tUser:alice has Allow permission for operations: Read from hosts: * \n\n"

func TestTheUserACLsAndQuotaThatKafka011LeftStillHold(t *testing.T) {
	t.Parallel()
	options, dir := unpackRecorded(t, zktest.Embedded(t), true)
	listed := clitest.Run(t, acls.Command(), "", "--authorizer-properties", "zookeeper.connect="+options.ZooKeeper, "--list").OK(t)
	probe.Equal(t, "the list of ACLs", listed, recordedACLs)

	// The brokers and the administrator use the first listener.
	options.Listeners = []string{"PLAINTEXT", "SASL_PLAINTEXT"}
	maps.Copy(options.Settings, probe.Settings{
		"authorizer.class.name": "kafka.security.auth.SimpleAclAuthorizer", "super.users": "User:ANONYMOUS",
		"sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512", "quota.window.num": "2",
	})
	cluster := brokertest.Start(t, options)
	admin, users := cluster.AddrsOf("PLAINTEXT"), cluster.AddrsOf("SASL_PLAINTEXT")
	awaitHealth(t, admin)
	alice := scram.Auth{User: "alice", Pass: "open-sesame-11"}

	t.Run("only her password lets alice in", func(t *testing.T) {
		probe.Must(t, newClient(t, users, kgo.SASL(alice.AsSha256Mechanism())).Ping(patiently(t)))
		guess := scram.Auth{User: "alice", Pass: "open-sesame-12"}
		expectRefusal(t, newClient(t, users, kgo.SASL(guess.AsSha512Mechanism())).Ping(patiently(t)), kerr.SaslAuthenticationFailed)
	})

	t.Run("she reads orders in the group billing", func(t *testing.T) {
		ctx, administrator := patiently(t), kadm.NewClient(newClient(t, admin))
		want := recordedHoldings(t, filepath.Join(dir, "expected")).uncommitted["orders-0"][0].Offset
		var rewound kadm.Offsets
		rewound.AddOffset("orders", 0, want, -1)
		probe.Must(t, administrator.CommitAllOffsets(ctx, "billing", rewound))

		consumer := newClient(t, users, kgo.SASL(alice.AsSha512Mechanism()), kgo.ConsumerGroup("billing"), kgo.ConsumeTopics("orders"))
		var got []*kgo.Record
		for len(got) == 0 {
			fetches := consumer.PollFetches(ctx)
			probe.Must(t, fetches.Err())
			fetches.EachPartition(func(p kgo.FetchTopicPartition) {
				if p.Partition == 0 {
					got = p.Records
				}
			})
		}
		probe.Equal(t, "the first offset", got[0].Offset, want)
		probe.Must(t, consumer.CommitRecords(ctx, got...))
	})

	t.Run("and can do nothing else", func(t *testing.T) {
		ctx, client := patiently(t), newClient(t, users, kgo.SASL(alice.AsSha512Mechanism()), kgo.DisableIdempotentWrite())
		topics, err := kadm.NewClient(client).ListTopicsWithInternal(ctx)
		probe.Must(t, err)
		probe.Equal(t, "the topics that she sees", topics.Names(), []string{"orders"})
		expectRefusal(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders"}).FirstErr(), kerr.TopicAuthorizationFailed)
		_, err = kadm.NewClient(client).FetchOffsets(ctx, "another")
		expectRefusal(t, err, kerr.GroupAuthorizationFailed)
	})

	t.Run("only the client reporting is slowed down", func(t *testing.T) {
		_, err := kadm.NewClient(newClient(t, admin)).CreateTopic(patiently(t), 1, 1, map[string]*string{"segment.bytes": new("100000000")}, "reports")
		probe.Must(t, err)
		for id, want := range map[string]bool{"reporting": true, "another": false} {
			probe.Equal(t, "whether "+id+" is throttled", isThrottled(t, admin, id), want)
		}
	})
}

func expectRefusal(t *testing.T, err error, want *kerr.Error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want.Message)
	}
}

type throttleHook func()

func (h throttleHook) OnBrokerThrottle(kgo.BrokerMetadata, time.Duration, bool) { h() }

// isThrottled writes many seconds' worth of the recorded quota of 1 MiB a second, or stops at the first throttle.
func isThrottled(t *testing.T, addrs []string, clientID string) bool {
	ctx := patiently(t)
	var throttled atomic.Bool
	producer := newClient(t, addrs, kgo.ClientID(clientID), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.LeaderAck()), kgo.WithHooks(throttleHook(func() { throttled.Store(true) })))
	for i := 0; i < 30 && !throttled.Load(); i++ {
		probe.Must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "reports", Value: make([]byte, 500_000)}).FirstErr())
	}
	return throttled.Load()
}
