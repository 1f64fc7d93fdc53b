//go:build synctests

package simulation

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"gregor/storage/vfs"
	"gregor/tests/history"
)

type faultKind struct {
	name string
	// inject returns once the fault is over.
	inject       func(*fault)
	destroysDisk bool
}

var faultKinds = []faultKind{
	{name: "kill", inject: func(f *fault) { f.crashFor(killed, f.victim()) }},
	{name: "power cut", inject: func(f *fault) { f.crashFor(powerless, f.victim()) }},
	{name: "power cut of two", inject: func(f *fault) { f.crashFor(powerless, f.shuffled()[:2]...) }},
	{name: "power cut of all", inject: func(f *fault) { f.crashFor(powerless, f.shuffled()...) }},
	{name: "wiped disk", inject: func(f *fault) { f.crashFor(wiped, f.victim()) }, destroysDisk: true},
	{name: "clean restart", inject: func(f *fault) { f.restart(f.victim()) }},
	{name: "full disk", inject: (*fault).fillDisk},
	{name: "failed sync", inject: (*fault).failSync},

	{name: "cut", inject: func(f *fault) { f.endure(trouble{covers: f.links(), cut: true}, f.lasts) }},
	{name: "partition", inject: (*fault).partition},
	{name: "delay", inject: func(f *fault) { f.endure(trouble{covers: f.links(), delay: upTo(f.random, time.Second)}, f.lasts) }},
	{name: "reset", inject: func(f *fault) { f.network.reset(f.links()) }},
	{name: "firewall", inject: (*fault).refuse},
	{name: "lost replies to clients", inject: (*fault).loseClientReplies},

	{name: "lost replies from ZooKeeper", inject: (*fault).loseZooKeeperReplies},
	{name: "session expiry", inject: (*fault).expireSession},
	{name: "ZooKeeper restart", inject: (*fault).restartZooKeeper},
	{name: "deposed controller", inject: (*fault).depose},

	{name: "reassignment", inject: func(f *fault) {
		f.operate(func(ctx context.Context) error { return f.workloads.Reassign(ctx, f.seed) })
	}},
	{name: "preferred election", inject: func(f *fault) { f.operate(f.workloads.ElectPreferred) }},
	{name: "topic deletion", inject: func(f *fault) { f.operate(f.workloads.ReplaceTopic) }},
}

// fault is a planned fault under way.
type fault struct {
	*world
	plannedFault
	workloads *history.Run
	random    *rand.Rand
}

func (f *fault) logf(format string, args ...any) {
	f.journal.printf("fault", f.name+": "+format, args...)
}

// victim favours the controller.
func (f *fault) victim() *machine {
	m := pick(f.random, f.machines...)
	if f.random.IntN(4) == 0 {
		return f.machines[f.zooKeeper.controller()]
	}
	return m
}

func (f *fault) shuffled() (machines []*machine) {
	for _, i := range f.random.Perm(len(f.machines)) {
		machines = append(machines, f.machines[i])
	}
	return machines
}

// atDiskCall strikes just before one of a machine's next calls of some kind, or after a while if none comes.
func (f *fault) atDiskCall(m *machine, ops []vfs.Op, strike func() error) {
	op, skip := pick(f.random, ops...), f.random.IntN(4)
	var mu sync.Mutex
	struck := make(chan struct{})
	defer m.addDiskFault(func(called vfs.Op, path string) error {
		if called != op {
			return nil
		}
		mu.Lock()
		skip--
		due := skip == -1
		mu.Unlock()
		if !due {
			return nil
		}
		defer close(struck)
		for range 100 {
			runtime.Gosched() // whatever fails to wait for this call gets ahead of it
		}
		f.logf("%s is about to %s %s", m.name, op, path)
		return strike()
	})()
	select {
	case <-struck:
	case <-time.After(time.Second):
		mu.Lock()
		missed := skip >= 0
		skip = -1
		mu.Unlock()
		if missed {
			_ = strike()
		} else {
			<-struck
		}
	}
}

func (f *fault) crashFor(how ending, machines ...*machine) {
	// Most of these calls come only with a roll, a cut, a checkpoint or a cleaning.
	f.atDiskCall(machines[0], []vfs.Op{vfs.OpWrite, vfs.OpSync, vfs.OpSync, vfs.OpCreate, vfs.OpRename, vfs.OpRemove}, func() error {
		f.crash(how, machines...)
		return nil
	})
	for _, m := range machines {
		time.Sleep(f.lasts / time.Duration(len(machines)))
		m.release()
	}
}

func (f *fault) restart(m *machine) {
	f.logf("%s is asked to stop", m.name)
	m.shutDown()
	time.Sleep(f.lasts)
	m.release()
}

func (f *fault) fillDisk() {
	m, dir := f.victim(), pick(f.random, f.plan.logDirs...)
	f.logf("%s of %s", dir, m.name)
	defer m.addDiskFault(func(op vfs.Op, path string) error {
		if (op == vfs.OpWrite || op == vfs.OpCreate) && strings.HasPrefix(path, dir) {
			return syscall.ENOSPC
		}
		return nil
	})()
	time.Sleep(f.lasts)
}

// failSync ends with the restart that brings a failed log dir back.
func (f *fault) failSync() {
	m := f.victim()
	f.atDiskCall(m, []vfs.Op{vfs.OpSync}, func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		m.syncFailed = true
		return syscall.EIO
	})
	time.Sleep(f.lasts)
	f.restart(m)
}

func (f *fault) endure(t trouble, d time.Duration) {
	defer f.network.impose(t)()
	time.Sleep(d)
}

// links picks those between a victim and some others, one way or both.
func (f *fault) links() func(from, to host) bool {
	peer := pick(f.random, f.machines...)
	return f.linksOf(f.victim(), pick(f.random, everyone, brokers, clients, others{"ZooKeeper and brokers", func(h host) bool { return !clients.have(h) }},
		others{peer.name, func(h host) bool { return h == peer.host() }}, theZooKeeper))
}

type others struct {
	name string
	have func(host) bool
}

var (
	everyone     = others{"everyone", func(host) bool { return true }}
	theZooKeeper = others{"ZooKeeper", func(h host) bool { return h == zooKeeperHost }}
	brokers      = others{"brokers", func(h host) bool { return h.As4()[2] == 0 }}
	clients      = others{"clients", func(h host) bool { return h.As4()[2] == clientSubnet }}
)

func (f *fault) linksOf(m *machine, far others) func(from, to host) bool {
	way := pick(f.random, "to", "from", "to and from", "to and from")
	f.logf("%s %s %s", m.name, way, far.name)
	return func(from, to host) bool {
		return from != to && (way != "from" && from == m.host() && far.have(to) || way != "to" && to == m.host() && far.have(from))
	}
}

// partition parts one or two brokers and some clients from the rest.
func (f *fault) partition() {
	apart, strays := map[host]bool{}, f.random.Uint64()
	for _, m := range f.shuffled()[:1+f.random.IntN(2)] {
		f.logf("%s is parted from the rest", m.name)
		apart[m.host()] = true
	}
	isApart := func(h host) bool { return apart[h] || clients.have(h) && strays>>h.As4()[3]&1 == 1 }
	f.endure(trouble{covers: func(from, to host) bool { return isApart(from) != isApart(to) }, cut: true}, f.lasts)
}

// refuse makes a live broker look crashed to the others.
func (f *fault) refuse() {
	m := f.victim()
	f.logf("%s refuses other brokers", m.name)
	covers := func(from, to host) bool { return to == m.host() && from != to && brokers.have(from) }
	defer f.network.impose(trouble{covers: covers, refuses: true})()
	f.network.reset(covers)
	time.Sleep(f.lasts)
}

func (f *fault) loseClientReplies() {
	f.endure(trouble{
		covers:     func(from, _ host) bool { return clients.have(from) },
		losesReply: func(_ []byte, random *rand.Rand) bool { return random.IntN(8) == 0 },
	}, f.lasts)
}

// loseZooKeeperReplies restarts a broker meanwhile, so that there are writes to lose the replies to.
func (f *fault) loseZooKeeperReplies() {
	defer f.network.impose(trouble{
		covers:     func(_, to host) bool { return to == zooKeeperHost },
		losesReply: func(request []byte, random *rand.Rand) bool { return isZooKeeperWrite(request) && random.IntN(3) == 0 },
	})()
	f.restart(f.victim())
	time.Sleep(time.Second)
}

func (f *fault) expireSession() {
	f.endure(trouble{covers: f.linksOf(f.victim(), theZooKeeper), cut: true}, sessionTimeout+f.lasts)
}

func (f *fault) restartZooKeeper() {
	f.zooKeeper.stop()
	time.Sleep(f.lasts)
	f.zooKeeper.start()
}

// depose replaces the controller while its writes are held up, and has a broker stop so that it has some to make.
func (f *fault) depose() {
	i := f.zooKeeper.controller()
	controller, other := f.machines[i], f.machines[(i+1+f.random.IntN(len(f.machines)-1))%len(f.machines)]
	f.logf("%s", controller.name)
	lift := f.network.impose(trouble{covers: func(from, to host) bool { return from == controller.host() && to == zooKeeperHost }, cut: true})
	var stopping sync.WaitGroup
	stopping.Go(func() { f.restart(other) })
	time.Sleep(20 * f.plan.latency)
	f.operate(f.zooKeeper.deleteController)
	time.Sleep(10 * f.plan.latency)
	lift()
	stopping.Wait()
}

func (f *fault) operate(operation func(context.Context) error) {
	ctx, cancel := context.WithTimeout(f.t.Context(), 2*sessionTimeout)
	defer cancel()
	if err := operation(ctx); err != nil {
		f.logf("%v", err)
	}
}
