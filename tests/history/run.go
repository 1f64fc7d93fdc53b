package history

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	requestTimeout = 2 * time.Second
	retryPause     = 200 * time.Millisecond
)

// Options say how to reach a cluster and how hard to work it.
type Options struct {
	// Addrs has the host:port of every broker.
	Addrs []string
	// Dial connects the client with this name, which stays the same over its lives. It defaults to plain TCP.
	Dial func(ctx context.Context, client, address string) (net.Conn, error)
	// Seed fixes what each workload chooses to do.
	Seed uint64
	// MinISR is the topics' min.insync.replicas. It defaults to 2.
	MinISR int
	// Pause is each workload's mean wait between two steps. It defaults to 100 ms.
	Pause time.Duration
	// Patience is how long the cluster has for each stage of Start and Settle. It defaults to a minute.
	Patience time.Duration
	// Logf, if set, is told why clients start anew.
	Logf func(format string, args ...any)
}

func (o Options) withDefaults() Options {
	o.MinISR, o.Pause, o.Patience = cmp.Or(o.MinISR, 2), cmp.Or(o.Pause, 100*time.Millisecond), cmp.Or(o.Patience, time.Minute)
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, _, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if o.Logf == nil {
		o.Logf = func(string, ...any) {}
	}
	return o
}

// Run is the workloads at work. Its methods may be called side by side, until Settle.
type Run struct {
	options   Options
	admin     *kgo.Client
	workloads []*workload
	stop      context.CancelFunc
	running   sync.WaitGroup
	clock     atomic.Int64

	mu      sync.Mutex
	history History
}

// workload is an application. Like a supervised process, it starts anew whenever it ends.
type workload struct {
	name string
	live func(*life) error
	// successes counts the steps that went well.
	successes atomic.Int64
}

// Start creates the topics, which must not exist, and returns once every workload is under way.
func Start(ctx context.Context, options Options) (*Run, error) {
	r := &Run{options: options.withDefaults(), history: History{Transactions: map[string]Outcome{}, Deleted: map[string]time.Time{}}}
	ctx, r.stop = context.WithCancel(ctx)
	var err error
	if r.admin, err = kgo.NewClient(r.clientOptions("admin")...); err != nil {
		return nil, err
	}
	for _, t := range topics {
		err = cmp.Or(err, r.await(ctx, func(ctx context.Context) error { return r.create(ctx, t) }))
	}
	if err != nil {
		r.Close()
		return nil, fmt.Errorf("cannot create the topics: %w", err)
	}
	r.workloads = []*workload{
		{name: "producer-a", live: produce}, {name: "producer-b", live: produce}, {name: "hasty", live: produceHastily},
		{name: "transactor", live: transact}, {name: "scribbler", live: scribble},
		{name: "copier-a", live: copyEvents}, {name: "copier-b", live: copyEvents},
		{name: "member-a", live: consumeInGroup}, {name: "member-b", live: consumeInGroup}, {name: "committer", live: commitAndFetch},
		{name: "reader", live: follow(false)}, {name: "committed-reader", live: follow(true)},
	}
	for i, w := range r.workloads {
		r.running.Go(func() { r.supervise(ctx, w, rand.New(rand.NewPCG(options.Seed, uint64(i)))) })
	}
	if err := r.awaitProgress(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Close ends the workloads, as kill -9 would. It may be called more than once.
func (r *Run) Close() {
	r.stop()
	r.running.Wait()
	r.admin.Close()
}

func (r *Run) supervise(ctx context.Context, w *workload, random *rand.Rand) {
	for number := 1; ctx.Err() == nil; number++ {
		l := r.newLife(ctx, w, number, random)
		if err := l.run(); err != nil && ctx.Err() == nil {
			r.options.Logf("%s ended: %v", l.name, err)
			sleep(ctx, retryPause)
		}
	}
}

// awaitProgress returns once each workload has done a step that it began after the call.
func (r *Run) awaitProgress(ctx context.Context) error {
	goals := make([]int64, len(r.workloads))
	for i, w := range r.workloads {
		goals[i] = w.successes.Load() + 2
	}
	return r.await(ctx, func(context.Context) error {
		var stuck []string
		for i, w := range r.workloads {
			if w.successes.Load() < goals[i] {
				stuck = append(stuck, w.name)
			}
		}
		if stuck != nil {
			return fmt.Errorf("these workloads make no progress: %v", stuck)
		}
		return nil
	})
}

// await tries until there is no error, and returns the last if patience runs out first.
func (r *Run) await(ctx context.Context, try func(context.Context) error) error {
	for deadline := time.Now().Add(r.options.Patience); ; {
		attempt, cancel := context.WithTimeout(ctx, 5*requestTimeout)
		err := try(attempt)
		cancel()
		if err == nil || time.Now().After(deadline) || !sleep(ctx, retryPause) {
			return err
		}
	}
}

func (r *Run) record(edit func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit(&r.history)
}

func (r *Run) now() int64 { return r.clock.Add(1) }

// clientOptions make a client give up soon, so that a short fault is enough to make it retry.
func (r *Run) clientOptions(name string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(r.options.Addrs...), kgo.ClientID(name),
		kgo.Dialer(func(ctx context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout/2)
			defer cancel()
			return r.options.Dial(ctx, name, address)
		}),
		kgo.RequestTimeoutOverhead(requestTimeout / 2), kgo.ProduceRequestTimeout(requestTimeout), kgo.FetchMaxWait(requestTimeout / 2),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }), kgo.AlwaysRetryEOF(),
		kgo.MetadataMinAge(retryPause), kgo.MetadataMaxAge(2 * requestTimeout), kgo.DisableClientMetrics(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.ProducerBatchMaxBytes(4096),
		// Otherwise the client would hide a broken sequence by sending its records again under a new epoch.
		kgo.StopProducerOnDataLossDetected(),
	}
}

// sleep reports false if ctx has ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
