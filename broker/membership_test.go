package broker_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

// watchedCluster is a cluster seen from ZooKeeper. Unless a test says otherwise
// its sessions outlast the test's patience, so whatever leaves was evicted.
type watchedCluster struct {
	*brokertest.Cluster
	t       *testing.T
	session *zkclient.Session
	alarms  alarms
	// watches counts, by their ends, the connections on which a broker has begun to wait without asking anything.
	watches [5][5]atomic.Int32
}

func startWatched(t *testing.T, options brokertest.Options) *watchedCluster {
	c := &watchedCluster{t: t}
	if options.Settings == nil {
		options.Settings = map[string]string{"zookeeper.session.timeout.ms": "60000"}
	}
	options.LogHook = &c.alarms
	options.Wrap = func(from, to int32, conn net.Conn) net.Conn {
		if to == brokertest.ZooKeeper {
			return conn
		}
		return &countedIfIdle{Conn: conn, count: &c.watches[from][to]}
	}
	c.Cluster = brokertest.Start(t, options)
	c.session = c.Session()
	// Only a broker that has been reached can be missed.
	n := int32(options.Brokers)
	for from := range n {
		for step := int32(1); step < min(3, n); step++ {
			eventually(t, "the ring is watched", func() bool { return c.watches[from][(from+step)%n].Load() > 0 })
		}
	}
	return c
}

type countedIfIdle struct {
	net.Conn
	count *atomic.Int32
	first sync.Once
}

func (c *countedIfIdle) Write(p []byte) (int, error) {
	c.first.Do(func() {})
	return c.Conn.Write(p)
}

func (c *countedIfIdle) Read(p []byte) (int, error) {
	c.first.Do(func() { c.count.Add(1) })
	return c.Conn.Read(p)
}

// registration is zero for a broker that is not registered.
func (c *watchedCluster) registration(id int32) zkclient.Broker {
	broker, _ := c.session.Broker(c.t.Context(), id)
	return broker
}

func (c *watchedCluster) awaitGone(ids ...int32) {
	c.t.Helper()
	for _, id := range ids {
		eventually(c.t, fmt.Sprintf("broker %d is gone", id), func() bool { return c.registration(id).Epoch == 0 })
	}
}

func (c *watchedCluster) awaitRebirth(before zkclient.Broker) (after zkclient.Broker) {
	c.t.Helper()
	eventually(c.t, "the broker has registered again", func() bool {
		after = c.registration(before.ID)
		return after.Epoch > before.Epoch
	})
	return after
}

func (c *watchedCluster) client(id int32) client {
	conn, err := net.Dial("tcp", c.Addrs()[id])
	must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	return client{c.t, protocol.NewConn(conn, "test")}
}

// alarms collects what brokers log as a warning or worse.
type alarms struct {
	mu       sync.Mutex
	messages []string
}

func (*alarms) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

func (a *alarms) Fire(entry *logrus.Entry) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.messages = append(a.messages, entry.Message)
	return nil
}

func (a *alarms) String() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Join(a.messages, "\n")
}

func TestCrashedControllerIsEvictedAndDeposed(t *testing.T) {
	t.Parallel()
	zktest.Each(t, func(t *testing.T, addr string) {
		c := startWatched(t, brokertest.Options{Brokers: 3, ZooKeeper: addr})
		dead := c.registration(c.Controller())
		c.Crash(dead.ID)
		c.awaitGone(dead.ID)
		eviction, err := c.session.LastEviction(t.Context(), dead.ID)
		if err != nil || eviction == nil || eviction.Epoch != dead.Epoch || eviction.By == dead.ID {
			t.Errorf("the eviction of epoch %d is recorded as %+v, %v", dead.Epoch, eviction, err)
		}
		successor := c.Controller()
		survivor := c.client(successor)
		eventually(t, "clients hear of it", func() bool {
			m := survivor.metadata()
			return len(m.Brokers) == 2 && m.ControllerID == successor
		})
		if c.Restart(dead.ID); c.registration(dead.ID).Spared {
			t.Error("a broker that really died came back spared")
		}
	})
}

func TestBrokerThatDiesWithAllItsWatchersIsEvicted(t *testing.T) {
	t.Parallel()
	c := startWatched(t, brokertest.Options{Brokers: 5})
	c.Crash(1, 2, 3, 4)
	c.awaitGone(1, 2, 3, 4)
	if id := c.Controller(); id != 0 {
		t.Errorf("broker %d is controller", id)
	}
}

func TestFalseAlarmCostsOneEviction(t *testing.T) {
	t.Parallel()
	c := startWatched(t, brokertest.Options{Brokers: 2, BrokerSettings: map[int32]map[string]string{
		1: {"zookeeper.session.timeout.ms": "1000"},
	}})
	// flap makes it look to broker 0 as if broker 1 had crashed.
	flap := func() (restore func()) {
		c.Link(0, 1).Refuse()
		return func() {
			before := c.watches[0][1].Load()
			c.Link(0, 1).Restore()
			eventually(t, "the watcher is back", func() bool { return c.watches[0][1].Load() > before })
		}
	}
	first := c.registration(1)
	restore := flap()
	second := c.awaitRebirth(first)
	if !second.Spared || !strings.Contains(c.alarms.String(), "Broker 0 took this broker for dead") {
		t.Fatalf("the broker came back as %+v, and logged:\n%s", second, &c.alarms)
	}
	restore()
	flap()
	eventually(t, "the back-off ends", func() bool { return c.registration(1).Epoch != 0 && !c.registration(1).Spared })
	if n := strings.Count(c.alarms.String(), "Evicted broker 1"); n != 1 {
		t.Fatalf("the broker was evicted %d times", n)
	}

	flap()()
	before := c.registration(1)
	flap()
	if !c.awaitRebirth(before).Spared {
		t.Error("after the back-off, the next alarm did not evict the broker")
	}
}

func TestSilenceIdleLimitsAndCleanStopsRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	c := startWatched(t, brokertest.Options{Brokers: 3, Settings: map[string]string{"connections.max.idle.ms": "20"}})
	before := c.registration(1)
	c.Link(0, 1).Cut()
	c.Link(2, 1).Stall()
	eventually(t, "idle connections have come and gone", func() bool { return c.watches[1][2].Load() > 7 })
	if after := c.registration(1); after.Epoch != before.Epoch {
		t.Errorf("a broker that was only out of reach is now %+v", after)
	}
	c.Heal()
	for _, id := range c.IDs() {
		c.Stop(id)
		if eviction, err := c.session.LastEviction(t.Context(), id); eviction != nil || err != nil {
			t.Errorf("broker %d stopped cleanly, and left %+v, %v", id, eviction, err)
		}
		c.Restart(id)
	}
	if logged := c.alarms.String(); logged != "" {
		t.Errorf("the brokers warned:\n%s", logged)
	}
}

func TestRestartedBrokerEvictsItsPreviousLifeBeforeRecovery(t *testing.T) {
	t.Parallel()
	fsys := vfs.NewMem()
	c := startWatched(t, brokertest.Options{FS: func(int32) vfs.FS { return fsys }})
	client := c.client(0)
	client.createTopic("first")
	client.mustProduce(-1)
	c.Crash(0)

	before := c.registration(0)
	during := before
	look := sync.OnceFunc(func() { during = c.registration(0) })
	fsys = fsys.AfterKill()
	fsys.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpOpen && strings.HasSuffix(path, ".log") {
			look()
		}
		return nil
	})
	c.SetFS(0, fsys)
	if c.Restart(0); before.Epoch == 0 || during.Epoch != 0 {
		t.Errorf("the registration had epoch %d after the crash, and %d during recovery", before.Epoch, during.Epoch)
	}
}

func TestSessionExpiresAtEachStepOfTheStart(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Embedded(t)
	// A start makes about fifty requests. Each case loses the reply to another one, and then its session.
	var cases sync.WaitGroup
	for nth := int32(2); nth < 50; nth++ {
		cases.Go(func() {
			t.Run(fmt.Sprint(nth), func(t *testing.T) {
				deaf := &deafness{after: nth}
				c := brokertest.Start(t, brokertest.Options{
					ZooKeeper: fmt.Sprintf("%s/%d", zooKeeper, nth), Wrap: deaf.wrap, FS: func(int32) vfs.FS { return vfs.NewMem() },
					Settings: map[string]string{"zookeeper.session.timeout.ms": "1000", "zookeeper.connection.timeout.ms": "30000"},
				})
				c.Controller()
			})
		})
	}
	cases.Wait()
}

// deafness keeps a broker from hearing ZooKeeper, from one of its writes until it opens a new session.
type deafness struct {
	after   int32
	writes  atomic.Int32
	renewed atomic.Bool
}

func (d *deafness) wrap(_, to int32, conn net.Conn) net.Conn {
	if to != brokertest.ZooKeeper {
		return conn
	}
	return &deafConn{Conn: conn, deafness: d}
}

type deafConn struct {
	net.Conn
	*deafness
	greeted bool
}

func (c *deafConn) Write(p []byte) (int, error) {
	// A handshake has its session id, zero for a new one, after 20 bytes.
	if !c.greeted && c.writes.Load() >= c.after && string(p[20:28]) == string(make([]byte, 8)) {
		c.renewed.Store(true)
	}
	c.greeted = true
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func (c *deafConn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || c.writes.Load() < c.after || c.renewed.Load() {
			return n, err
		}
	}
}

func TestBrokerReplacesTheRegistrationOfItsLingeringSession(t *testing.T) {
	t.Parallel()
	// ZooKeeper goes on hearing from the first session, which the broker has given up.
	deaf := &deafness{after: 1 << 30}
	c := &watchedCluster{t: t, Cluster: brokertest.Start(t, brokertest.Options{
		Wrap: deaf.wrap, Settings: map[string]string{"zookeeper.session.timeout.ms": "2000"},
	})}
	c.session = c.Session()
	before := c.registration(0)
	deaf.writes.Store(deaf.after)
	if after := c.awaitRebirth(before); after.Session == before.Session || after.Spared {
		t.Errorf("the registration went from %+v to %+v", before, after)
	}
	c.client(0).createTopic("first")
}

func TestRestartedBrokerRefusesCommandsForItsPreviousLife(t *testing.T) {
	t.Parallel()
	c := startWatched(t, brokertest.Options{Brokers: 2})
	id := 1 - c.Controller()
	before := c.registration(id).Epoch
	c.Crash(id)
	c.Restart(id)
	client := c.client(id)
	for name, code := range map[string]int16{
		"LeaderAndIsr":       client.request(&kmsg.LeaderAndISRRequest{ControllerEpoch: 99, BrokerEpoch: before}).(*kmsg.LeaderAndISRResponse).ErrorCode,
		"UpdateMetadata":     client.request(&kmsg.UpdateMetadataRequest{ControllerEpoch: 99, BrokerEpoch: before}).(*kmsg.UpdateMetadataResponse).ErrorCode,
		"ControlledShutdown": c.client(1 - id).request(&kmsg.ControlledShutdownRequest{BrokerID: id, BrokerEpoch: before}).(*kmsg.ControlledShutdownResponse).ErrorCode,
	} {
		if protocol.Code(code) != protocol.StaleBrokerEpoch {
			t.Errorf("%s got %v", name, protocol.Code(code))
		}
	}
	if n := len(client.metadata().Brokers); n != 2 {
		t.Errorf("the new life knows of %d brokers", n)
	}
}

func TestCrashLeavesNoCleanShutdownMarker(t *testing.T) {
	t.Parallel()
	c := brokertest.Start(t, brokertest.Options{})
	marked := func() bool {
		_, err := os.Stat(filepath.Join(c.LogDirs(0)[0], ".kafka_cleanshutdown"))
		return err == nil
	}
	if c.Crash(0); marked() {
		t.Error("the crash left a marker")
	}
	c.Restart(0)
	if c.Stop(0); !marked() {
		t.Error("the clean stop left none")
	}
}
