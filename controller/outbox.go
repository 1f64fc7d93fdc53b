package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// attemptTimeout bounds one try at a request, dialing included. It is Kafka's
	// controller.socket.timeout.ms.
	attemptTimeout = 30 * time.Second

	// The pause between attempts doubles within these bounds.
	minRetryPause = 5 * time.Millisecond
	maxRetryPause = 500 * time.Millisecond

	// quietAttempts may fail before a warning: a broker that is stopping closes its
	// listener a moment before its registration goes.
	quietAttempts = 10

	// electionPatience is how long metadata is held back for the elections that a
	// broker's log reports may bring about.
	electionPatience = time.Second
)

// outbox delivers the controller's requests to one life of one broker, in order,
// trying each until it is accepted. What is posted during a delivery merges into
// one backlog, so a broker that lags costs no more memory than the cluster's state.
type outbox struct {
	to     zkclient.Broker
	cfg    Config
	header requestHeader
	log    logrus.FieldLogger
	inbox  *inbox

	mu      sync.Mutex
	backlog *backlog // nil when there is nothing to send
	// flushed is closed once all that has been posted so far is delivered, or dropped.
	flushed chan struct{}
	posted  chan struct{}

	conn *protocol.Conn // belongs to the delivering goroutine
	stop context.CancelFunc
	done chan struct{}
}

func openOutbox(ctx context.Context, to zkclient.Broker, controllerEpoch int32, cfg Config, inbox *inbox, log logrus.FieldLogger) *outbox {
	o := &outbox{
		to:     to,
		cfg:    cfg,
		header: requestHeader{controllerID: cfg.Settings.ID, controllerEpoch: controllerEpoch, brokerEpoch: to.Epoch},
		log:    log.WithField("to_broker", to.ID),
		inbox:  inbox,
		posted: make(chan struct{}, 1),
		done:   make(chan struct{}),
	}
	o.flushed = make(chan struct{})
	close(o.flushed)
	ctx, o.stop = context.WithCancel(ctx)
	go o.run(ctx)
	return o
}

// close drops whatever has not been delivered.
func (o *outbox) close() {
	o.stop()
	<-o.done
	if next, flushed := o.take(); next != nil {
		close(flushed)
	}
}

// post never blocks.
func (o *outbox) post(update send) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.backlog == nil {
		o.backlog, o.flushed = newBacklog(), make(chan struct{})
		o.posted <- struct{}{}
	}
	o.backlog.add(update)
}

// delivered returns a channel that is closed once the broker has all that was posted before.
func (o *outbox) delivered() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.flushed
}

// take returns the backlog, if there is one, and the channel to close after it.
func (o *outbox) take() (*backlog, chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.backlog
	o.backlog = nil
	select {
	case <-o.posted:
	default:
	}
	return taken, o.flushed
}

func (o *outbox) run(ctx context.Context) {
	defer close(o.done)
	defer o.hangUp()
	for {
		select {
		case <-o.posted:
			o.flush(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// flush has the broker hold its partitions before clients hear that it does.
func (o *outbox) flush(ctx context.Context) {
	next, flushed := o.take()
	defer close(flushed)
	// A broker that has just started is spared showing clients partitions that are
	// leaderless only until its reports are in.
	if handled := o.instruct(ctx, next); handled != nil {
		select {
		case <-handled:
		case <-time.After(electionPatience):
		case <-ctx.Done():
		}
		if more, flushed := o.take(); more != nil {
			defer close(flushed)
			o.instruct(ctx, more)
			maps.Copy(next.metadata, more.metadata)
			next.live = more.live
		}
	}
	o.deliver(ctx, next.updateMetadata(o.header))
}

// instruct delivers what concerns the broker's own replicas. If the broker reports on
// any log, it returns a channel that is closed once the machine has acted on that.
func (o *outbox) instruct(ctx context.Context, next *backlog) (handled <-chan struct{}) {
	if len(next.stops) > 0 {
		o.deliver(ctx, next.stopReplica(o.header))
	}
	if len(next.replicas) == 0 {
		return nil
	}
	request := next.leaderAndISR(o.header, o.cfg.Settings.InterBrokerListener)
	response, delivered := o.deliver(ctx, request).(*kmsg.LeaderAndISRResponse)
	if !delivered {
		return nil
	}
	replies := o.replies(next, request, response)
	handled = o.inbox.post(replies)
	if !slices.ContainsFunc(replies, func(r reply) bool { return r.report != nil }) {
		return nil
	}
	return handled
}

// deliver returns the response once the broker has accepted the request, or nil once
// ctx has ended. Even a stale epoch is worth retrying: a broker may not have learnt
// its own yet, and if ours is stale the outbox is about to be closed.
func (o *outbox) deliver(ctx context.Context, request kmsg.Request) kmsg.Response {
	pause := minRetryPause
	for attempt := 1; ctx.Err() == nil; attempt++ {
		response, err := o.attempt(ctx, request)
		if err == nil {
			return response
		}
		o.hangUp()
		if attempt == quietAttempts {
			o.log.WithError(err).Warn("A registered broker is not taking the controller's requests; still trying")
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		pause = min(2*pause, maxRetryPause)
	}
	return nil
}

func (o *outbox) attempt(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if o.conn == nil {
		conn, err := o.cfg.Dial(ctx, o.to)
		if err != nil {
			return nil, err
		}
		o.conn = protocol.NewConn(conn, "controller")
	}
	response, err := o.conn.Request(ctx, request)
	if err != nil {
		return nil, err
	}
	code := protocol.None
	switch response := response.(type) {
	case *kmsg.StopReplicaResponse:
		code = protocol.Code(response.ErrorCode)
	case *kmsg.LeaderAndISRResponse:
		code = protocol.Code(response.ErrorCode)
	case *kmsg.UpdateMetadataResponse:
		code = protocol.Code(response.ErrorCode)
	}
	if code == protocol.StaleControllerEpoch {
		o.inbox.postOutranked()
	}
	if code != protocol.None {
		return nil, code
	}
	return response, nil
}

// replies logs the errors that the machine has no use for. For one partition,
// StaleControllerEpoch is about the leader epoch.
func (o *outbox) replies(sent *backlog, request *kmsg.LeaderAndISRRequest, response *kmsg.LeaderAndISRResponse) []reply {
	names := make(map[zkclient.UUID]string, len(request.TopicStates))
	for _, topic := range request.TopicStates {
		names[topic.TopicID] = topic.Topic
	}
	replies := make([]reply, 0, len(sent.replicas))
	refused := map[protocol.Code]int{}
	for _, topic := range response.Topics {
		for _, answer := range topic.Partitions {
			id := partitionID{zkclient.TopicPartition{Topic: names[topic.TopicID], Partition: answer.Partition}, topic.TopicID}
			code := protocol.Code(answer.ErrorCode)
			offline, ahead := code == protocol.KafkaStorageError, code == protocol.StaleControllerEpoch
			if code != protocol.None && !ahead {
				refused[code]++
			}
			if info, asked := sent.replicas[id]; asked && (code == protocol.None || offline || ahead) {
				r := reply{partitionID: id, brokerID: o.to.ID, brokerEpoch: o.to.Epoch, leaderEpoch: info.LeaderEpoch, offline: offline, ahead: ahead}
				if report, found := protocol.LogReportOf(&answer); found {
					r.report = &report
				}
				replies = append(replies, r)
			}
		}
	}
	for code, count := range refused {
		o.log.WithError(code).WithField("partitions", count).Warn("A broker could not take on some partitions; its log says why")
	}
	return replies
}

func (o *outbox) hangUp() {
	if o.conn != nil {
		o.conn.Close()
		o.conn = nil
	}
}
