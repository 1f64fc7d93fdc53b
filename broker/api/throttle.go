package api

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/network"
	"gregor/broker/quota"
	"gregor/conf"
	"gregor/protocol"
)

// A client over its quota is told how long to wait, and its connection is not read for that long.
// Versions from before Kafka 2.0 do not wait of their own accord, so they get their response afterwards.
//
// Unlike in Kafka, the time of a produce with acks=0 counts, and a wait ends when the quota changes.

// throttle is where a connection stands with its quotas.
type throttle struct {
	account quota.Account
	clock   stopwatch

	// metered says that the request being handled counts towards a quota.
	metered bool
	// wait is what that request has earned, and holdsResponse says that it comes before the response.
	wait          time.Duration
	holdsResponse bool
	// hasWaited says that a wait has passed since the last fetch.
	hasWaited bool
}

// stopwatch adds up the time spent on requests. Unless it is enabled it never reads the clock.
type stopwatch struct {
	enabled, running bool
	since            time.Time
	spent            time.Duration
}

func (w *stopwatch) start() {
	if w.enabled && !w.running {
		w.running, w.since = true, time.Now()
	}
}

func (w *stopwatch) stop() {
	if w.running {
		w.running, w.spent = false, w.spent+time.Since(w.since)
	}
}

// pause stops the watch until resume is called.
func (w *stopwatch) pause() (resume func()) {
	if !w.running {
		return func() {}
	}
	w.stop()
	return w.start
}

// take stops the watch, and returns what it has counted since the last take.
func (w *stopwatch) take() (spent time.Duration) {
	w.stop()
	spent, w.spent = w.spent, 0
	return spent
}

// meter comes before a request is handled, and settle after.
func (s *session) meter(request protocol.Request) {
	t := &s.throttle
	t.metered = s.Quotas.Enforced() && !s.isExempt(request) && t.account.Identify(s.Quotas, s.client.Principal.Name(), request.ClientID)
	if t.clock.enabled = t.metered && t.account.Has(conf.RequestQuota); t.metered {
		s.conn.ExpectParking()
		t.clock.start()
	}
}

// isExempt holds for a login, which has no user yet, and for the requests of other brokers.
func (s *session) isExempt(request protocol.Request) bool {
	return s.conn.Stage() != network.Authenticated || request.InterBroker() && s.mayOnCluster(clusterAction)
}

// chargeTime charges the time spent so far, and returns the wait that the request has earned.
func (t *throttle) chargeTime() time.Duration {
	if t.metered {
		t.wait = max(t.wait, t.account.ChargeTime(t.clock.take()))
	}
	return t.wait
}

// chargeBytes is chargeTime for a request that moves bytes too.
func (t *throttle) chargeBytes(kind conf.QuotaKind, bytes int) time.Duration {
	t.wait = max(t.wait, t.account.ChargeBytes(kind, bytes))
	return t.chargeTime()
}

// answeredAlone has the requests whose answers wait for nothing but ZooKeeper. The answers
// to the rest wait for replicas, members or the controller, and only their decoding and encoding count.
var answeredAlone = [kmsg.MaxKey + 1]bool{
	kmsg.ApiVersions: true, kmsg.Metadata: true, kmsg.DescribeCluster: true, kmsg.FindCoordinator: true,
	kmsg.ListOffsets: true, kmsg.OffsetForLeaderEpoch: true, kmsg.DescribeProducers: true, kmsg.DescribeLogDirs: true,
	kmsg.DescribeConfigs: true, kmsg.DescribeACLs: true, kmsg.DescribeClientQuotas: true, kmsg.AlterReplicaLogDirs: true,
}

// beginAnswer comes between decoding a request and answering it.
func (s *session) beginAnswer(request protocol.Request) error {
	if s.throttle.clock.stop(); answeredAlone[request.API.Key] {
		defer s.throttle.clock.start()
	}
	return s.conn.Flush()
}

// respond queues a response, with the wait that its request has earned.
func (s *session) respond(correlationID int32, response kmsg.Response) {
	t := &s.throttle
	if wait := t.chargeTime(); wait > 0 {
		t.holdsResponse = true
		if r, ok := response.(throttledResponse); ok {
			r.SetThrottle(int32(wait.Milliseconds()))
			t.holdsResponse = !clientWaits(r)
		}
	}
	if t.metered {
		t.clock.start() // encoding is charged with the next request
	}
	s.conn.Write(correlationID, response)
	t.clock.stop()
}

type throttledResponse interface {
	kmsg.ThrottleResponse
	kmsg.SetThrottleResponse
}

// clientWaits reports whether a response's version tells the client to do the waiting.
func clientWaits(response kmsg.ThrottleResponse) bool {
	_, afterResponse := response.Throttle()
	return afterResponse
}

// settle makes the connection wait, if its request has earned that.
func (s *session) settle() (err error) {
	t := &s.throttle
	if !t.metered {
		return nil
	}
	if len(s.commits) > 0 && t.chargeTime() > 0 {
		err = s.finishCommits()
	}
	if t.clock.stop(); t.wait > 0 && err == nil {
		s.conn.Park()
		if err = s.finishProduces(); err == nil && t.holdsResponse {
			err = s.conn.ReserveQueued()
		} else if err == nil {
			err = s.conn.Flush()
		}
		if err == nil {
			s.conn.TrimDecoded()
			s.serveWait()
			err = s.conn.Flush()
		}
	}
	t.metered, t.wait, t.holdsResponse = false, 0, false
	return err
}

// serveWait leaves the connection unread for the wait that it has earned. It
// reports false if the client has gone or the broker is stopping. Frames do not outlast it.
func (s *session) serveWait() bool {
	t := &s.throttle
	s.conn.Park()
	s.conn.UntilHangUp(func(ctx context.Context) { t.hasWaited = t.account.Wait(ctx, t.wait) == nil })
	t.wait = 0
	return t.hasWaited
}

// throttleProduce charges for the produce that was staged last, and if it must wait ends the round there.
func (s *session) throttleProduce(p *produce, bytes int) error {
	q := &s.produces
	if p.throttle = s.throttle.chargeBytes(conf.ProduceQuota, bytes); p.throttle == 0 {
		return nil
	}
	if p.acks == 0 || clientWaits(&kmsg.ProduceResponse{Version: p.version}) {
		return s.appendProduces()
	}
	// Its records are stored now, and only its answer is held.
	q.appendStaged()
	q.staged = q.staged[:len(q.staged)-1]
	err := s.appendProduces()
	if err == nil {
		err = s.flushIfIdle()
	}
	if err == nil {
		s.serveWait()
	}
	q.staged = append(q.staged, p)
	return cmp.Or(err, s.appendProduces())
}

// answerMeteredFetch is answerFetch for a client that has a quota.
//
// Kafka drops the records of a response that would exceed the quota, so a batch larger than
// the quota's burst is never delivered. Here they are sent, and the client waits before it gets more.
func (s *session) answerMeteredFetch() error {
	t, f := &s.throttle, &s.fetch
	waits := clientWaits(&kmsg.FetchResponse{Version: f.request.Version})
	owed := t.chargeBytes(conf.FetchQuota, 0)
	switch {
	case owed == 0:
	case waits:
		// One wait earns one response, so that connections which share a quota take turns.
		f.withheld = !t.hasWaited
	default:
		// The wait comes before the records are found, so that none are held meanwhile.
		if err := s.conn.Flush(); err != nil {
			return err
		}
		f.withheld = !s.serveWait()
	}
	t.wait, t.hasWaited, f.allowance = 0, false, t.account.MaxFetchBytes()
	t.clock.start()
	if err := s.answerFetch(); err != nil {
		return err
	}
	bytes := 0
	for i := range f.response.Partitions {
		bytes += f.response.Partitions[i].RecordBytes()
	}
	if t.chargeBytes(conf.FetchQuota, bytes); waits {
		owed = t.wait
	} else {
		t.wait = 0 // its next fetch finds the debt
	}
	f.response.ThrottleMillis = int32(owed.Milliseconds())
	return nil
}
