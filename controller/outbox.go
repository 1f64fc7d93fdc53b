package controller

import (
	"context"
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
)

// outbox delivers the controller's requests to one life of one broker, in order,
// trying each until it is accepted. What is posted during a delivery merges into
// one backlog, so a broker that lags costs no more memory than the cluster's state.
type outbox struct {
	to     zkclient.Broker
	cfg    Config
	header requestHeader
	log    logrus.FieldLogger

	mu      sync.Mutex
	backlog *backlog // nil when there is nothing to send
	posted  chan struct{}

	conn *protocol.Conn // belongs to the delivering goroutine
	stop context.CancelFunc
	done chan struct{}
}

func openOutbox(ctx context.Context, to zkclient.Broker, controllerEpoch int32, cfg Config, log logrus.FieldLogger) *outbox {
	o := &outbox{
		to:     to,
		cfg:    cfg,
		header: requestHeader{controllerID: cfg.BrokerID, controllerEpoch: controllerEpoch, brokerEpoch: to.Epoch},
		log:    log.WithField("to_broker", to.ID),
		posted: make(chan struct{}, 1),
		done:   make(chan struct{}),
	}
	ctx, o.stop = context.WithCancel(ctx)
	go o.run(ctx)
	return o
}

// close drops whatever has not been delivered.
func (o *outbox) close() {
	o.stop()
	<-o.done
}

// post never blocks.
func (o *outbox) post(update send) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.backlog == nil {
		o.backlog = newBacklog()
		o.posted <- struct{}{}
	}
	o.backlog.add(update)
}

func (o *outbox) take() *backlog {
	o.mu.Lock()
	defer o.mu.Unlock()
	taken := o.backlog
	o.backlog = nil
	return taken
}

func (o *outbox) run(ctx context.Context) {
	defer close(o.done)
	defer o.hangUp()
	for {
		select {
		case <-o.posted:
		case <-ctx.Done():
			return
		}
		// A broker must hold its partitions before clients hear that it does.
		next := o.take()
		if len(next.replicas) > 0 {
			o.deliver(ctx, next.leaderAndISR(o.header, o.cfg.Listener))
		}
		o.deliver(ctx, next.updateMetadata(o.header))
	}
}

// deliver returns once the broker has accepted the request, or ctx has ended. Even
// a stale epoch is worth retrying: a broker may not have learnt its own yet, and if
// ours is stale the outbox is about to be closed.
func (o *outbox) deliver(ctx context.Context, request kmsg.Request) {
	pause := minRetryPause
	for attempt := 1; ctx.Err() == nil; attempt++ {
		err := o.attempt(ctx, request)
		if err == nil {
			return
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
}

func (o *outbox) attempt(ctx context.Context, request kmsg.Request) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if o.conn == nil {
		conn, err := o.cfg.Dial(ctx, o.to)
		if err != nil {
			return err
		}
		o.conn = protocol.NewConn(conn, "controller")
	}
	response, err := o.conn.Request(ctx, request)
	if err != nil {
		return err
	}
	code := protocol.None
	switch response := response.(type) {
	case *kmsg.LeaderAndISRResponse:
		code = protocol.Code(response.ErrorCode)
		o.reportRefusedPartitions(response)
	case *kmsg.UpdateMetadataResponse:
		code = protocol.Code(response.ErrorCode)
	}
	if code != protocol.None {
		return code
	}
	return nil
}

// reportRefusedPartitions passes over a stale epoch, which is how Kafka's brokers
// answer a state that they already have.
func (o *outbox) reportRefusedPartitions(response *kmsg.LeaderAndISRResponse) {
	refused := map[protocol.Code]int{}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			if code := protocol.Code(partition.ErrorCode); code != protocol.None && code != protocol.StaleControllerEpoch {
				refused[code]++
			}
		}
	}
	for code, count := range refused {
		o.log.WithError(code).WithField("partitions", count).Warn("A broker could not take on some partitions; its log says why")
	}
}

func (o *outbox) hangUp() {
	if o.conn != nil {
		o.conn.Close()
		o.conn = nil
	}
}
