// Package broker runs a Kafka broker inside a Go program.
//
//	settings, err := conf.New(map[string]string{"log.dirs": dir, "zookeeper.connect": "embedded"})
//	...
//	b, err := broker.Start(ctx, settings, broker.Options{})
//	...
//	defer b.Close()
package broker

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/broker/api"
	"gregor/broker/group"
	"gregor/broker/metadata"
	"gregor/broker/network"
	"gregor/broker/replica"
	"gregor/broker/txn"
	"gregor/conf"
	"gregor/controller"
	"gregor/storage"
	"gregor/storage/vfs"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
)

const (
	// controllerPatience is how long Start waits for the controller's first word once the broker is registered.
	controllerPatience = 30 * time.Second
	// pendingWriteGrace is how long a stopping broker waits for the outcome of writes that it has begun.
	pendingWriteGrace = time.Second
)

// Options are what a program can give a broker besides its settings. The zero value is ready to use.
type Options struct {
	// Logger defaults to logrus's standard logger.
	Logger logrus.FieldLogger
	// FS holds the log dirs. It defaults to the real file system; tests give one that fails.
	FS vfs.FS
	// Dial makes every outgoing connection, to ZooKeeper and to brokers. It defaults to plain TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Listen binds the broker's listeners, whose addresses must be TCP's. It defaults to net.Listen.
	Listen func(network, address string) (net.Listener, error)
}

func (o Options) withDefaults() Options {
	if o.Logger == nil {
		o.Logger = logrus.StandardLogger()
	}
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	if o.Listen == nil {
		o.Listen = net.Listen
	}
	return o
}

// Broker is a running broker.
type Broker struct {
	// settings is the caller's, with the broker id and the listeners' addresses filled in.
	settings  conf.Broker
	options   Options
	logger    logrus.FieldLogger
	clusterID string

	logs      *storage.Manager
	dirFailed chan struct{}
	listeners []listener
	zooKeeper *embedded.Server
	sessions  sessions
	metadata  *metadata.Cache
	replicas  *replica.Manager
	network   *network.Server
	member    *membership
	abandoned chan struct{}

	certificates  certificates
	logins        api.Logins
	acls          api.ACLs
	quotas        api.ClientQuotas
	clientConfigs clientConfigs
	refusals      refusalLog

	controller   *controller.Controller
	coordinators coordinators
	groups       *group.Coordinator
	transactions *txn.Coordinator

	// life ends with errClosed, or with the fault that stops the broker.
	life    context.Context
	end     context.CancelCauseFunc
	closing sync.Once
	done    chan struct{}
	err     error
}

var (
	errClosed  = errors.New("the broker was closed")
	errAborted = errors.New("the broker was aborted")
)

// Start recovers the broker's logs, registers it in ZooKeeper and returns once
// it serves clients. ctx bounds only the start. An error is one line that names
// the cause and the remedy.
func Start(ctx context.Context, settings *conf.Broker, options Options) (*Broker, error) {
	began := time.Now()
	options = options.withDefaults()
	b := &Broker{settings: *settings, options: options, logger: options.Logger, logins: api.NewLogins(), abandoned: make(chan struct{}), done: make(chan struct{})}
	b.settings.Listeners, b.settings.AdvertisedListeners = slices.Clone(settings.Listeners), slices.Clone(settings.AdvertisedListeners)
	b.life, b.end = context.WithCancelCause(context.WithoutCancel(ctx))
	keepAlive := context.AfterFunc(ctx, func() { b.end(context.Cause(ctx)) })

	err := b.start(options.FS)
	if keepAlive(); b.life.Err() != nil {
		err = context.Cause(b.life)
	}
	if err != nil {
		b.end(err)
		_ = b.stop() // the reason for stopping matters more than how it went
		return nil, err
	}
	b.logger.Infof("Broker %d started in %v, serving %s", b.settings.ID, time.Since(began).Round(time.Millisecond), b.describeListeners())
	go b.stopWhenEnded()
	return b, nil
}

// start leaves in b whatever it has opened, for stop to close.
func (b *Broker) start(fsys vfs.FS) error {
	ctx := b.life
	err := b.loadCertificates()
	if err == nil {
		err = b.lockLogDirs(fsys)
	}
	if err == nil {
		err = b.listen()
	}
	if err == nil && b.settings.ZooKeeper.Embedded {
		err = b.startZooKeeper()
	}
	if err != nil {
		return err
	}
	if err := b.acrossSessions(ctx, b.identify); err != nil {
		return err
	}
	b.logger = b.logger.WithField("broker", b.settings.ID)
	for _, load := range []func(context.Context, *zkclient.Session) error{b.loadLogs, b.loadClientConfigs, b.loadACLs} {
		if err := b.acrossSessions(ctx, load); err != nil {
			return err
		}
	}

	b.controller = b.newController()
	b.metadata = metadata.NewCache()
	b.replicas = b.newReplicas()
	b.startCoordinators()
	if b.member, err = b.join(ctx); err != nil {
		return err
	}
	// Only now that the broker knows its epoch can it tell requests meant for an earlier life.
	b.serve()
	return b.awaitController(ctx)
}

func (b *Broker) serve() {
	server := &api.Server{
		Settings: &b.settings, ClusterID: b.clusterID, Metadata: b.metadata, Replicas: b.replicas,
		ZooKeeper: b.sessions.await, BrokerEpoch: b.member.epoch.Load, Abandoned: b.abandoned, Logger: b.logger,
		Controller: b.controller, Groups: b.groups, Transactions: b.transactions,
		Halt: halt, CertificatePrincipal: b.certificates.principal, Logins: b.logins, ACLs: b.acls, ClientQuotas: b.quotas,
	}
	b.network = network.NewServer(&b.settings, server.Serve, b.logger)
	for i, l := range b.listeners {
		b.network.Serve(network.Listener{
			Listener: l.Listener, Name: l.name, TLS: b.certificates.serverConfig(l.name), SASL: b.settings.Listeners[i].UsesSASL(),
		})
	}
}

// halt ends the process. An orderly stop could wait for ever on a lock that a panic left held, or record
// half-changed logs as clean. A new goroutine panics, so that none of the caller's deferred calls runs.
func halt(cause error) {
	go func() { panic(cause) }()
	select {}
}

func (b *Broker) awaitController(ctx context.Context) error {
	patience, cancel := context.WithTimeout(ctx, controllerPatience)
	defer cancel()
	err := b.metadata.Await(patience, func() bool {
		return b.metadata.Cluster().Endpoint(b.settings.ID, b.settings.InterBrokerListener) != nil
	})
	if err != nil && ctx.Err() == nil {
		b.logger.Warnf("The controller has not reached this broker at %s: check that advertised.listeners can be dialled from the other brokers", b.describeListeners())
	}
	b.awaitOwnElections(ctx)
	return ctx.Err()
}

func (b *Broker) stopWhenEnded() {
	<-b.life.Done()
	cause := context.Cause(b.life)
	if errors.Is(cause, errClosed) {
		b.err = b.stop()
	} else {
		b.logger.WithError(cause).Error("The broker must stop")
		b.err, _ = cause, b.stop()
	}
	b.logger.Infof("Broker %d stopped", b.settings.ID)
	close(b.done)
}

// stop closes whatever is open, once b.life has ended.
func (b *Broker) stop() error {
	grace := pendingWriteGrace
	if errors.Is(context.Cause(b.life), errAborted) {
		grace = 0
	}
	defer time.AfterFunc(grace, func() { close(b.abandoned) }).Stop()
	// The registration goes before the ports, or other brokers would take this for a crash.
	if session, _ := b.sessions.get(); session != nil {
		session.Close()
	}
	if b.network != nil {
		b.network.Close()
	}
	for _, l := range b.listeners {
		_ = l.Close() // the network server has, if it got to serve them
	}
	for _, c := range b.coordinators {
		c.Close()
	}
	if b.replicas != nil {
		b.replicas.Close()
	}
	if b.member != nil {
		<-b.member.done
	}
	b.sessions.set(nil)
	b.certificates.close()
	var err error
	if b.zooKeeper != nil {
		err = b.zooKeeper.Close()
	}
	if b.logs != nil {
		err = errors.Join(err, b.logs.Close())
	}
	return err
}

// Settings returns the broker's settings, with the id, ports and host names that it filled in.
// For an embedded ZooKeeper, ZooKeeper.Connect is its address. The caller must not change them.
func (b *Broker) Settings() *conf.Broker { return &b.settings }

// Addr returns the host:port of the first advertised listener.
func (b *Broker) Addr() string { return b.settings.AdvertisedListeners[0].Address() }

// Close hands the broker's partitions to other leaders, stops it cleanly, waits
// for Done and returns Err. It may be called more than once.
func (b *Broker) Close() error {
	b.closing.Do(func() {
		if b.settings.ControlledShutdown && b.life.Err() == nil {
			b.handOver()
		}
		b.end(errClosed)
	})
	<-b.done
	return b.err
}

// Abort makes the broker stop as for a fault: it hands nothing over, and gives up on writes in progress. It does not wait for Done.
func (b *Broker) Abort() { b.end(errAborted) }

// Done is closed once the broker has stopped and let go of its ports and log dirs, after Close or a fault.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Err returns the fault that stopped the broker or spoiled its stop. It is nil until Done is closed.
func (b *Broker) Err() error {
	select {
	case <-b.done:
		return b.err
	default:
		return nil
	}
}
