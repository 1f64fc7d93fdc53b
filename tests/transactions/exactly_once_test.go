package transactions

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

var (
	seed  = flag.Uint64("seed", 1, "chooses the kills")
	kills = flag.Int("kills", 12, "how many brokers and applications are killed")
)

const (
	input, output = "input", "output"
	partitions    = 6
	workers       = 2
)

var quickFailover = probe.Settings{
	"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3", "min.insync.replicas": "2",
	"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "100", "replica.fetch.backoff.ms": "20",
}

func newClient(t *testing.T, cluster *brokertest.Cluster, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(impatient(cluster), options...)...)
	probe.Must(t, err)
	t.Cleanup(client.Close)
	return client
}

func impatient(cluster *brokertest.Cluster) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(cluster.Addrs()...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.UnknownTopicRetries(-1),
	}
}

func createTopics(t *testing.T, cluster *brokertest.Cluster, config map[string]*string, topics ...string) {
	t.Helper()
	created, err := kadm.NewClient(newClient(t, cluster)).CreateTopics(t.Context(), partitions, -1, config, topics...)
	probe.Must(t, err)
	probe.Must(t, created.Error())
}

// worker copies input to output in transactions. Like a supervised process, it starts anew after any failure.
type worker struct {
	options []kgo.Opt
	// life is the present instance's. Its end closes that one's sockets, so it says nothing more, as after kill -9.
	life atomic.Pointer[context.CancelFunc]
}

func (w *worker) run(ctx context.Context, t *testing.T) {
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		w.life.Store(&kill)
		session, err := kgo.NewGroupTransactSession(append(w.options, kgo.WithContext(life), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				context.AfterFunc(life, func() { _ = conn.Close() })
			}
			return conn, err
		}))...)
		if err != nil {
			t.Error(err)
			kill()
			return
		}
		var copying sync.WaitGroup
		copying.Go(func() {
			defer kill()
			// Taking over the transactional id aborts what the previous instance left open.
			_, _, err := session.Client().ProducerID(life)
			for err == nil {
				err = copyOnce(life, session)
			}
		})
		<-life.Done()
		session.Close() // which also ends a wait for records in flight
		copying.Wait()
	}
}

func copyOnce(ctx context.Context, session *kgo.GroupTransactSession) error {
	fetches := session.PollRecords(ctx, 50)
	if err := fetches.Err(); err != nil {
		return err
	}
	if err := session.Begin(); err != nil {
		return err
	}
	var copies []*kgo.Record
	for r := range fetches.RecordsAll() {
		copies = append(copies, &kgo.Record{Topic: output, Key: r.Value, Value: r.Value})
	}
	if err := session.ProduceSync(ctx, copies...).FirstErr(); err != nil {
		return err
	}
	_, err := session.End(ctx, kgo.TryCommit)
	return err
}

// tally counts what a read_committed consumer gets.
type tally struct {
	mu    sync.Mutex
	times map[string]int
}

func (tally *tally) follow(ctx context.Context, consumer *kgo.Client) {
	for ctx.Err() == nil {
		fetches := consumer.PollFetches(ctx)
		tally.mu.Lock()
		for r := range fetches.RecordsAll() {
			tally.times[string(r.Value)]++
		}
		tally.mu.Unlock()
	}
}

func (tally *tally) distinct() int {
	tally.mu.Lock()
	defer tally.mu.Unlock()
	return len(tally.times)
}

func TestEachRecordIsCopiedExactlyOnceWhileBrokersAndApplicationsAreKilled(t *testing.T) {
	t.Parallel()
	disks := map[int32]*vfs.Mem{}
	cluster := brokertest.Start(t, brokertest.Options{
		Brokers: 3, Settings: quickFailover,
		BrokerSettings: map[int32]probe.Settings{0: {"log.dirs": "/data"}, 1: {"log.dirs": "/data"}, 2: {"log.dirs": "/data"}},
		FS: func(id int32) vfs.FS {
			disks[id] = vfs.NewMem()
			return disks[id]
		},
	})
	createTopics(t, cluster, nil, input, output)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()

	seen := &tally{times: map[string]int{}}
	reader := newClient(t, cluster, kgo.ConsumeTopics(output), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	running.Go(func() { seen.follow(ctx, reader) })
	var fleet [workers]worker
	for i := range fleet {
		name := fmt.Sprint("worker-", i)
		fleet[i].options = append(impatient(cluster),
			kgo.TransactionalID(name), kgo.ConsumerGroup("copiers"), kgo.InstanceID(name), kgo.ConsumeTopics(input),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.SessionTimeout(3*time.Second), kgo.RebalanceTimeout(3*time.Second), kgo.HeartbeatInterval(100*time.Millisecond))
		running.Go(func() { fleet[i].run(ctx, t) })
	}

	source, random, written := newClient(t, cluster), rand.New(rand.NewPCG(*seed, 0)), 0
	write := func(count int) {
		records := make([]*kgo.Record, count)
		for i := range records {
			value := []byte(strconv.Itoa(written + i))
			records[i] = &kgo.Record{Topic: input, Key: value, Value: value}
		}
		patience, cancel := context.WithTimeout(ctx, probe.Patience)
		defer cancel()
		probe.Must(t, source.ProduceSync(patience, records...).FirstErr())
		written += count
	}
	for range *kills {
		// Each kill comes while there is work in hand.
		const batch = 1000
		write(batch)
		goal := written - batch + 1 + random.IntN(batch/2)
		probe.Eventually(t, fmt.Sprintf("%d records are copied (seed %d)", goal, *seed), func() bool { return seen.distinct() >= goal })
		if random.IntN(2) == 0 {
			(*fleet[random.IntN(workers)].life.Load())()
			continue
		}
		id := random.Int32N(3)
		cluster.Crash(id)
		disks[id] = disks[id].AfterPowerCut(nil)
		cluster.SetFS(id, disks[id])
		write(100)
		cluster.Restart(id)
		probe.Eventually(t, "every replica is in sync", func() bool { return allInSync(ctx, source) })
	}

	probe.Eventually(t, "every record is copied", func() bool { return seen.distinct() == written })
	admin := kadm.NewClient(source)
	probe.Eventually(t, "the group has committed all, so that it can repeat nothing", func() bool {
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), "copiers")
		sum := 0
		offsets.Each(func(o kadm.OffsetResponse) { sum += int(o.At) })
		return err == nil && sum == written
	})
	stop()
	running.Wait()
	for name, times := range map[string]map[string]int{"as it was written": seen.times, "afterwards": readCommitted(t, cluster, output)} {
		probe.Equal(t, "records read "+name, len(times), written)
		for value, n := range times {
			if n != 1 {
				t.Fatalf("seed %d: record %s was read %d times %s", *seed, value, n, name)
			}
		}
	}
}

func allInSync(ctx context.Context, client *kgo.Client) bool {
	topics, err := kadm.NewClient(client).ListTopicsWithInternal(ctx)
	whole := err == nil
	topics.EachPartition(func(p kadm.PartitionDetail) { whole = whole && len(p.ISR) == 3 })
	return whole
}

// readCommitted counts a topic's values, up to a record that it writes at the end of each partition.
func readCommitted(t *testing.T, cluster *brokertest.Cluster, topic string) map[string]int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	defer cancel()
	client := newClient(t, cluster, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	const end = "end"
	for partition := range int32(partitions) {
		probe.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Key: []byte(end), Value: []byte(end)}).FirstErr())
	}
	times := map[string]int{}
	for times[end] < partitions {
		fetches := client.PollFetches(ctx)
		probe.Must(t, ctx.Err())
		for r := range fetches.RecordsAll() {
			times[string(r.Value)]++
		}
	}
	delete(times, end)
	return times
}
