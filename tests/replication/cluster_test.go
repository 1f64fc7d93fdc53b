package replication

import (
	"bytes"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sirupsen/logrus"

	"gregor/broker/brokertest"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

// untimed leaves nothing to timers, so only what a test does changes a
// leader or an ISR, and a lost wake-up is a hang rather than a delay.
var untimed = probe.Settings{
	"log.dirs":                     "/data",
	"delete.topic.enable":          "true",
	"auto.leader.rebalance.enable": "false",
	"zookeeper.session.timeout.ms": "60000",
	"replica.lag.time.max.ms":      "3600000",
	"replica.fetch.wait.max.ms":    "3600000",
	"replica.fetch.backoff.ms":     "20",

	"replica.high.watermark.checkpoint.interval.ms": "3600000",
}

const shortLagMillis = 1000

// shortLag is for tests that wait for a follower to be dropped.
var shortLag = probe.Settings{"replica.lag.time.max.ms": strconv.Itoa(shortLagMillis)}

// cluster has three brokers for replicas, and a controller that no fault needs to touch.
type cluster struct {
	*brokertest.Cluster
	t          *testing.T
	zk         *zkclient.Session
	controller int32
	disks      map[int32]*vfs.Mem
	conns      map[int32]*probe.Conn
	warnings   warnings
	// onISRWrite holds, by broker, what runs once before its next ISR change leaves for ZooKeeper.
	onISRWrite [brokerCount]atomic.Pointer[func()]
	taps       [brokerCount]atomic.Pointer[func(net.Conn) net.Conn]
}

const brokerCount = 4

// start returns a cluster on disks in memory, and the brokers that are not its controller. It makes the test parallel.
func start(t *testing.T, settings probe.Settings) (k *cluster, a, b, c int32) {
	t.Helper()
	t.Parallel()
	k = &cluster{t: t, disks: map[int32]*vfs.Mem{}, conns: map[int32]*probe.Conn{}}
	all := maps.Clone(untimed)
	maps.Copy(all, settings)
	k.Cluster = brokertest.Start(t, brokertest.Options{
		Brokers: brokerCount, Settings: all, LogHook: &k.warnings,
		FS: func(id int32) vfs.FS {
			k.disks[id] = vfs.NewMem()
			return k.disks[id]
		},
		Wrap: func(from, to int32, conn net.Conn) net.Conn {
			if to == brokertest.ZooKeeper {
				return isrWriteTap{conn, &k.onISRWrite[from]}
			}
			if tap := k.taps[from].Load(); tap != nil {
				return (*tap)(conn)
			}
			return conn
		},
	})
	k.zk, k.controller = k.Session(), k.Controller()
	others := slices.DeleteFunc(k.IDs(), func(id int32) bool { return id == k.controller })
	return k, others[0], others[1], others[2]
}

// conn returns a client's connection to a broker's present life.
func (k *cluster) conn(id int32) *probe.Conn {
	if k.conns[id] == nil {
		k.conns[id] = k.dial(id)
	}
	return k.conns[id]
}

// dial returns a connection for a request that is left waiting.
func (k *cluster) dial(id int32) *probe.Conn {
	return probe.Broker{Cluster: k.Cluster, ID: id}.Dial(k.t)
}

func (k *cluster) restart(ids ...int32) {
	k.t.Helper()
	for _, id := range ids {
		delete(k.conns, id)
	}
	k.Restart(ids...)
}

// crash kills brokers, and leaves each disk as aftermath makes it. It evicts
// them itself, since the brokers that would may be cut off from them.
func (k *cluster) crash(aftermath func(*vfs.Mem) *vfs.Mem, ids ...int32) {
	k.t.Helper()
	k.Crash(ids...)
	for _, id := range ids {
		k.disks[id] = aftermath(k.disks[id])
		k.SetFS(id, k.disks[id])
		registration, err := k.zk.Broker(k.t.Context(), id)
		if err == nil {
			_, err = k.zk.Evict(k.t.Context(), registration, k.controller)
		}
		if !errors.Is(err, zkclient.ErrNotFound) {
			probe.Must(k.t, err)
		}
	}
}

func killed(disk *vfs.Mem) *vfs.Mem   { return disk.AfterKill() }
func powerCut(disk *vfs.Mem) *vfs.Mem { return disk.AfterPowerCut(nil) }
func wiped(*vfs.Mem) *vfs.Mem         { return vfs.NewMem() }

// stall keeps brokers from copying anything until Heal. The controller still reaches them.
func (k *cluster) stall(followers ...int32) {
	for _, from := range followers {
		for _, to := range k.IDs() {
			if to != from && to != k.controller {
				k.Link(from, to).Cut()
			}
		}
	}
}

func (k *cluster) brokerEpoch(id int32) int64 {
	k.t.Helper()
	registration, err := k.zk.Broker(k.t.Context(), id)
	probe.Must(k.t, err)
	return registration.Epoch
}

// awaitISRWrites returns once the ISR changes that a broker has decided on are
// settled. It writes them in order, so one more that it is made to write comes last.
func (k *cluster) awaitISRWrites(id int32) {
	k.t.Helper()
	p := k.create(nil, id)
	p.reassign(id, k.controller)
	p.awaitISR(id, k.controller)
}

// tapConnections wraps those that a broker makes to brokers from now on.
func (k *cluster) tapConnections(id int32, wrap func(net.Conn) net.Conn) { k.taps[id].Store(&wrap) }

// beforeISRWrite has f run, and so hold up, a broker's next ISR change on its way to ZooKeeper.
func (k *cluster) beforeISRWrite(id int32, f func()) { k.onISRWrite[id].Store(&f) }

type isrWriteTap struct {
	net.Conn
	hook *atomic.Pointer[func()]
}

func (c isrWriteTap) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte("/isr_change_notification/")) {
		if hook := c.hook.Swap(nil); hook != nil {
			(*hook)()
		}
	}
	return c.Conn.Write(data)
}

// gate holds up whoever passes it until it is opened, or the test ends.
type gate struct {
	reached atomic.Bool
	opened  chan struct{}
	open    func()
}

func (k *cluster) newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	k.t.Cleanup(g.open)
	return g
}

func (g *gate) pass() {
	g.reached.Store(true)
	<-g.opened
}

// warnings keeps the warnings and errors that the brokers log.
type warnings struct {
	mu    sync.Mutex
	lines []string
}

func (*warnings) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

func (w *warnings) Fire(entry *logrus.Entry) error {
	line, err := entry.String()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, line)
	return err
}

func (w *warnings) contain(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.ContainsFunc(w.lines, func(line string) bool { return strings.Contains(line, text) })
}
