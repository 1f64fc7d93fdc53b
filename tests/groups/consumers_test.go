package groups

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/Shopify/sarama"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

const (
	// patience is both the session timeout and the rebalance timeout. A test waits this long for a member that hangs.
	patience = 5 * time.Second
	// pace is that of heartbeats, fetches and retries.
	pace = 100 * time.Millisecond
)

// errNotTried stands for the commit of a client that cannot be told to make one.
var errNotTried = errors.New("not tried")

// duty is what a consumer is started with. It reads from the beginning where the group has no offset, and commits what it has seen.
type duty struct {
	addrs              []string
	name, group, topic string
	saw                func(partition int32, value string)
}

// consumer is a real client in a group.
type consumer struct {
	// leave ends it cleanly.
	leave func()
	// hang makes it stop polling, at the latest once it has seen one more record.
	hang func()
	// commitRefused tries, after hang, to commit. It returns nil if that is refused for want of membership.
	commitRefused func() error
}

func refusedWith(err, want error) error {
	if errors.Is(err, want) {
		return nil
	}
	return fmt.Errorf("the commit ended with %v, want %w", err, want) //nolint:errorlint // err may be nil
}

func saramaConfig(version sarama.KafkaVersion) *sarama.Config {
	config := sarama.NewConfig()
	config.Version, config.Producer.Return.Successes = version, true
	config.Consumer.Offsets.Initial, config.Consumer.Offsets.AutoCommit.Interval = sarama.OffsetOldest, pace
	config.Consumer.MaxWaitTime, config.Consumer.Retry.Backoff, config.Metadata.Retry.Backoff = pace, pace, pace
	group := &config.Consumer.Group
	group.Session.Timeout, group.Rebalance.Timeout = patience, patience
	group.Heartbeat.Interval, group.Rebalance.Retry.Backoff = pace, pace
	return config
}

type saramaHandler struct {
	duty
	hanging atomic.Bool
	// stuck is given the session of each claim that hangs, until left ends.
	stuck chan sarama.ConsumerGroupSession
	left  context.Context
}

func (*saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		if h.hanging.Load() {
			h.stuck <- session
			<-h.left.Done()
			break
		}
		h.saw(message.Partition, string(message.Value))
		session.MarkMessage(message, "")
	}
	return nil
}

func saramaConsumer(version sarama.KafkaVersion) func(*testing.T, duty) consumer {
	return func(t *testing.T, d duty) consumer {
		config := saramaConfig(version)
		config.ClientID, config.Consumer.Return.Errors = d.name, true
		group, err := sarama.NewConsumerGroup(d.addrs, d.group, config)
		probe.Must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		h := &saramaHandler{duty: d, stuck: make(chan sarama.ConsumerGroupSession, partitions), left: ctx}
		var running sync.WaitGroup
		running.Go(func() {
			for ctx.Err() == nil {
				if err := group.Consume(ctx, []string{d.topic}, h); err != nil {
					t.Logf("%s tries again after: %v", d.name, err)
					time.Sleep(pace)
				}
			}
		})
		return consumer{
			leave: func() {
				cancel()
				running.Wait()
				_ = group.Close() // it reports the errors that it has recovered from
			},
			hang: func() { h.hanging.Store(true) },
			commitRefused: func() error {
				session := <-h.stuck
				session.MarkOffset(d.topic, session.Claims()[d.topic][0], 1000, "")
				session.Commit()
				for {
					select {
					case err := <-group.Errors():
						if refusal, ok := errors.AsType[*sarama.ConsumerError](err); ok {
							return refusedWith(refusal.Err, sarama.ErrUnknownMemberId)
						}
					case <-time.After(probe.Patience):
						return errors.New("the commit was not refused")
					}
				}
			},
		}
	}
}

func franzConsumer(balancer kgo.GroupBalancer) func(*testing.T, duty) consumer {
	return func(t *testing.T, d duty) consumer {
		client, err := kgo.NewClient(kgo.SeedBrokers(d.addrs...), kgo.ClientID(d.name), kgo.ConsumerGroup(d.group), kgo.ConsumeTopics(d.topic),
			kgo.Balancers(balancer), kgo.BlockRebalanceOnPoll(), kgo.AutoCommitMarks(), kgo.AutoCommitInterval(pace),
			kgo.SessionTimeout(patience), kgo.RebalanceTimeout(patience), kgo.HeartbeatInterval(pace), kgo.FetchMaxWait(pace), kgo.MetadataMinAge(pace))
		probe.Must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		var hanging atomic.Bool
		stuck := make(chan *kgo.Record, 1)
		var running sync.WaitGroup
		running.Go(func() {
			for ; ctx.Err() == nil; client.AllowRebalance() {
				for _, r := range client.PollFetches(ctx).Records() {
					if hanging.Load() {
						stuck <- r
						return
					}
					d.saw(r.Partition, string(r.Value))
					client.MarkCommitRecords(r)
				}
			}
		})
		return consumer{
			leave: func() {
				cancel()
				running.Wait()
				client.CloseAllowingRebalance()
			},
			hang:          func() { hanging.Store(true) },
			commitRefused: func() error { return refusedWith(client.CommitRecords(ctx, <-stuck), kerr.UnknownMemberID) },
		}
	}
}

func kcatConsumer(t *testing.T, d duty) consumer {
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(t, "kcat")
	}
	args := []string{"-b", strings.Join(d.addrs, ","), "-u", "-q", "-E", "-f", `%p %s\n`, "-X", "client.id=" + d.name, "-X", "auto.offset.reset=earliest"}
	for setting, value := range map[string]time.Duration{
		"session.timeout.ms": patience, "max.poll.interval.ms": patience, "heartbeat.interval.ms": pace,
		"auto.commit.interval.ms": pace, "fetch.wait.max.ms": pace, "coordinator.query.interval.ms": time.Second,
	} {
		args = append(args, "-X", fmt.Sprint(setting, "=", value.Milliseconds()))
	}
	cmd := exec.CommandContext(t.Context(), "kcat", append(args, "-G", d.group, d.topic)...)
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, t.Output() // keeps the user's kcat.conf out
	out, err := cmd.StdoutPipe()
	probe.Must(t, err)
	probe.Must(t, cmd.Start())
	var running sync.WaitGroup
	running.Go(func() {
		for lines := bufio.NewScanner(out); lines.Scan(); {
			var partition int32
			var value string
			if _, err := fmt.Sscan(lines.Text(), &partition, &value); err != nil {
				t.Errorf("kcat printed %q", lines.Text())
			}
			d.saw(partition, value)
		}
	})
	end := syscall.SIGTERM
	return consumer{
		leave: func() {
			_ = cmd.Process.Signal(end) // the end of the test may have killed it
			running.Wait()
			_ = cmd.Wait()
		},
		hang: func() {
			end = syscall.SIGKILL
			probe.Must(t, cmd.Process.Signal(syscall.SIGSTOP))
			// A signal takes a moment, in which a record could still be seen.
			var status syscall.WaitStatus
			_, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil)
			probe.Must(t, err)
		},
		commitRefused: func() error { return errNotTried },
	}
}
