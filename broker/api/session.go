package api

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/network"
	"gregor/broker/replica"
	"gregor/broker/security"
	"gregor/protocol"
	"gregor/storage"
)

// session is the state of one connection. Its buffers are reused from request to request.
type session struct {
	*Server
	ctx  context.Context
	conn *network.Conn

	client security.Client
	login  login
	// rule is that of the request being handled.
	rule *rule

	// clientID is that of the request being handled, and aliases its frame.
	clientID []byte
	// isListing says that it has one of the turns of listings.
	isListing bool

	produces produceQueue
	commits  []stagedCommit
	fetch    fetchState
	throttle throttle
}

// Serve handles a connection's requests in order until it fails or ctx ends.
//
// Requests that arrived together are handled as a round: its produces are
// appended together, its offset commits are awaited together, and its responses
// leave in one write. Any other request first waits for the writes before it.
func (srv *Server) Serve(ctx context.Context, conn *network.Conn) error {
	s := &session{Server: srv, ctx: ctx, conn: conn}
	defer s.fetch.close()
	conn.OnTrim(s.trim)
	principal, err := srv.CertificatePrincipal(conn.Listener, conn.PeerCertificate())
	if err != nil {
		return err
	}
	s.client = security.Client{Principal: principal, Host: security.JavaHost(conn.ClientHost())}
	if err = s.serve(); errors.Is(err, errPanicked) {
		s.abandonProduces()
	}
	return err
}

func (s *session) serve() (err error) {
	defer s.contain(&err)
	conn := s.conn
	for {
		err := conn.Await()
		for err == nil {
			frame := conn.Next()
			if frame == nil {
				break
			}
			err = s.handle(frame)
		}
		if err == nil {
			err = errors.Join(s.finishCommits(), s.appendProduces())
		}
		if err != nil {
			// Whatever came before the fault is still owed its answer.
			return errors.Join(err, s.finishCommits(), s.finishProduces(), conn.Flush())
		}
		// A client that is slow to read its answers must not keep memory from others.
		conn.Release(false)
		if err := s.flushIfIdle(); err != nil {
			return err
		}
	}
}

// flushIfIdle sends what is queued, unless the goroutine that answers produces will.
func (s *session) flushIfIdle() error {
	if !s.produces.idle() {
		return nil
	}
	return s.conn.Flush()
}

func (s *session) handle(frame []byte) error {
	if s.conn.Stage() == network.BareTokens {
		return s.bareToken(frame[protocol.SizeBytes:])
	}
	request, err := protocol.ParseRequest(frame)
	if err == nil {
		err = s.requireLogin(request)
	}
	if err == nil {
		err = s.findRule(request)
	}
	if s.clientID = request.ClientID; err != nil || request.API.Key != kmsg.OffsetCommit {
		if err := s.finishCommits(); err != nil {
			return err
		}
	}
	if err == nil && request.API.Key == kmsg.Produce {
		s.meter(request)
		if err := s.stageProduce(request); err != nil {
			return err
		}
		return s.settle()
	}
	if err := s.finishProduces(); err != nil {
		return err
	}
	switch {
	case errors.Is(err, protocol.ErrUnsupportedVersion) && request.API.Key == kmsg.ApiVersions:
		s.meter(request)
		s.respond(request.CorrelationID, apiVersionsTooNew())
	case err != nil:
		return err
	default:
		s.meter(request)
		if err := handlers[request.API.Key](s, request); err != nil {
			return err
		}
	}
	if err := s.settle(); err != nil {
		return err
	}
	if s.conn.Full() {
		return s.conn.Flush()
	}
	return nil
}

// leader returns a partition that this broker leads, or what to tell a client that believes in this leader epoch.
func (s *session) leader(tp protocol.TopicPartition, clientEpoch int32) (*replica.Partition, replica.Leader, error) {
	if p := s.Replicas.Partition(tp); p != nil {
		leader, err := p.Leader(clientEpoch)
		return p, leader, err
	}
	if s.knowsAbsent(tp) {
		return nil, replica.Leader{}, protocol.UnknownTopicOrPartition
	}
	return nil, replica.Leader{}, protocol.NotLeaderOrFollower
}

// knowsAbsent reports that a partition does not exist, which the broker cannot say before its first update.
func (s *session) knowsAbsent(tp protocol.TopicPartition) bool {
	return s.Metadata.Topic(tp.Topic).Partition(tp.Partition) == nil && len(s.Metadata.Cluster().Brokers) > 0
}

// debuggingReplica is the replica id with which kafka-replica-verification.sh reads followers too.
const debuggingReplica = -2

// followerLog returns the log that such a request reads here, or nil if it is for a leader to answer.
func (s *session) followerLog(replicaID int32, tp protocol.TopicPartition) *storage.Log {
	if replicaID != debuggingReplica {
		return nil
	}
	return s.Replicas.Partition(tp).FollowerLog()
}

// codeFor returns err's code for a client that may be older than the storage error.
func codeFor(err error, knowsStorageError bool) protocol.Code {
	code := protocol.CodeOf(err)
	if code == protocol.KafkaStorageError && !knowsStorageError {
		return protocol.NotLeaderOrFollower
	}
	return code
}

func millis(ms int32) time.Duration { return time.Duration(ms) * time.Millisecond }
