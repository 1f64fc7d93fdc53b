package mirror

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/tools/cli"
	"gregor/tools/client"
)

const noLeader = -1

// route is where a partition is read and written.
type route struct {
	source, target int32
	// topicID tells the source's topic from an earlier one with its name. Old clusters have none.
	topicID string
}

type routes map[protocol.TopicPartition]route

func (r routes) of(partition protocol.TopicPartition) route {
	if found, ok := r[partition]; ok {
		return found
	}
	return route{source: noLeader, target: noLeader}
}

// router follows the topics and leaders of both clusters, and has the target provide what it lacks.
type router struct {
	*mirror
	provider *provider
	wanted   func(topic string) bool
	current  atomic.Pointer[routes]
	stale    chan struct{}
	// partitions has the count of each topic that was found, and subscribed of each that the group was told of.
	partitions, subscribed map[string]int
}

func newRouter(ctx context.Context, m *mirror, wanted func(string) bool) (*router, error) {
	if err := refuseOneCluster(ctx, m.source, m.target); err != nil {
		return nil, err
	}
	provider, err := newProvider(ctx, m)
	if err != nil {
		return nil, err
	}
	r := &router{mirror: m, provider: provider, wanted: wanted, stale: make(chan struct{}, 1), subscribed: map[string]int{}}
	if _, err := r.look(ctx); err != nil {
		return nil, client.Explain(err)
	}
	if len(r.partitions) == 0 {
		cli.Warn(m.cmd, "no topic of the source matches; waiting for one")
	}
	return r, nil
}

// refuseOneCluster keeps a mirror from copying its own copies without end.
func refuseOneCluster(ctx context.Context, source, target *client.Client) error {
	from, fromErr := kadm.NewClient(source.Client).BrokerMetadata(ctx)
	to, toErr := kadm.NewClient(target.Client).BrokerMetadata(ctx)
	if err := errors.Join(fromErr, toErr); err != nil {
		return client.Explain(err)
	}
	const remedy = "correct bootstrap.servers in one of the two files"
	if from.Cluster != "" && from.Cluster == to.Cluster {
		return fmt.Errorf("the source and the target are the same cluster, with the id %q; %s", from.Cluster, remedy)
	}
	for _, a := range from.Brokers {
		if slices.ContainsFunc(to.Brokers, func(b kadm.BrokerDetail) bool { return a.Host == b.Host && a.Port == b.Port }) {
			return fmt.Errorf("the source and the target both advertise %s:%d, so they are the same cluster; %s", a.Host, a.Port, remedy)
		}
	}
	return nil
}

func (r *router) routes() routes { return *r.current.Load() }

// hurry asks for a look sooner than the next regular one.
func (r *router) hurry() {
	select {
	case r.stale <- struct{}{}:
	default:
	}
}

// run looks again and again, until ctx ends or something is wrong that waiting will not mend.
func (r *router) run(ctx context.Context) error {
	for haste := retryPause; ; {
		r.subscribe()
		pause := r.refresh
		if haste < pause {
			pause, haste = haste, 2*haste
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		case <-r.stale:
		}
		switch changed, err := r.look(ctx); {
		case err != nil && !isPassing(err) && ctx.Err() == nil:
			return client.Explain(err)
		case changed: // More is likely to follow, such as the leaders of a new topic.
			haste = retryPause
		}
	}
}

// subscribe tells the group of new topics and partitions.
func (r *router) subscribe() {
	for topic, count := range r.partitions {
		if r.subscribed[topic] != count {
			r.subscribed[topic] = count
			r.source.PauseFetchTopics(topic) // The library is only to share them out.
			r.source.AddConsumeTopics(topic)
			r.source.ForceMetadataRefresh()
		}
	}
}

// look publishes fresh routes, and reports whether they differ from the last.
func (r *router) look(ctx context.Context) (bool, error) {
	all, err := r.source.Topics(ctx, nil, false)
	if err != nil {
		return false, fmt.Errorf("cannot list the source's topics: %w", err)
	}
	sources := slices.DeleteFunc(all, func(topic kmsg.MetadataResponseTopic) bool {
		return topic.IsInternal || len(topic.Partitions) == 0 || !r.wanted(*topic.Topic)
	})
	targets, err := r.provider.provide(ctx, sources)
	if err != nil {
		return false, err
	}
	found := routes{}
	r.partitions = map[string]int{}
	for _, topic := range sources {
		r.partitions[*topic.Topic] = len(topic.Partitions)
		var id string
		if topic.TopicID != [16]byte{} {
			id = kadm.TopicID(topic.TopicID).String()
		}
		for _, p := range topic.Partitions {
			found[protocol.TopicPartition{Topic: *topic.Topic, Partition: p.Partition}] = route{p.Leader, noLeader, id}
		}
		for _, p := range targets[*topic.Topic].Partitions {
			partition := protocol.TopicPartition{Topic: *topic.Topic, Partition: p.Partition}
			if from, mirrored := found[partition]; mirrored {
				found[partition] = route{from.source, p.Leader, id}
			}
		}
	}
	last := r.current.Swap(&found)
	return last == nil || !maps.Equal(*last, found), nil
}

// isPassing reports whether a failure may end by itself. Only a broker's answer can say that it will not.
func isPassing(err error) bool {
	if _, final := errors.AsType[finalError](err); final {
		return false
	}
	code, answered := errors.AsType[*kerr.Error](err)
	return !answered || code.Retriable || errors.Is(code, kerr.ReplicaNotAvailable) || errors.Is(code, kerr.BrokerNotAvailable)
}

// finalError is a failure of the mirror's own finding that trying again will not mend.
type finalError struct{ error }

func finalf(format string, args ...any) error { return finalError{fmt.Errorf(format, args...)} }
