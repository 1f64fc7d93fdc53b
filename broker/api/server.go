// Package api answers Kafka's requests, with one file for each API or family.
// A file opens with the ways in which it differs from Apache Kafka, if any.
package api

import (
	"context"
	"crypto/x509"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/broker/group"
	"gregor/broker/metadata"
	"gregor/broker/replica"
	"gregor/broker/security"
	"gregor/broker/txn"
	"gregor/conf"
	"gregor/controller"
	"gregor/protocol"
	"gregor/zkclient"
)

// zooKeeperPatience bounds the wait for ZooKeeper on behalf of a request that states no timeout.
const zooKeeperPatience = 5 * time.Second

// Server holds the parts of a broker that requests use. Every exported field is required.
type Server struct {
	Settings     *conf.Broker
	ClusterID    string
	Metadata     *metadata.Cache
	Replicas     *replica.Manager
	Controller   *controller.Controller
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	// ZooKeeper returns the broker's session, waiting for one if need be.
	ZooKeeper func(context.Context) (*zkclient.Session, error)
	// BrokerEpoch returns the epoch of the broker's latest registration.
	BrokerEpoch func() int64
	// Abandoned is closed when the broker will wait no longer for writes that it has begun.
	Abandoned <-chan struct{}
	Logger    logrus.FieldLogger
	// Halt stops the broker at once, as a crash would. It need not return.
	Halt func(error)
	// CertificatePrincipal names the client that showed a certificate on a listener. With nil it is anonymous.
	CertificatePrincipal func(listener string, certificate *x509.Certificate) (security.Principal, error)

	Logins
	ACLs
	ClientQuotas

	ledger        replicaLedger
	fence         controllerFence
	fetchSessions fetchSessions
	listings      listings
	// lastPanic is the second in which one was last logged.
	lastPanic atomic.Int64
}

// withZooKeeper runs use with the broker's session, for at most timeout.
func (s *session) withZooKeeper(timeout time.Duration, use func(context.Context, *zkclient.Session) error) error {
	defer s.throttle.clock.pause()()
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	zk, err := s.ZooKeeper(ctx)
	if err == nil {
		err = use(ctx, zk)
	}
	if err != nil && protocol.CodeOf(err) == protocol.UnknownServerError && (zk == nil || zk.Err() != nil || ctx.Err() != nil) {
		return protocol.Errorf(protocol.RequestTimedOut, "ZooKeeper is out of reach: %v", err)
	}
	return err
}
