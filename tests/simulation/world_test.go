//go:build synctests

package simulation

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"testing"
	"time"

	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

const (
	clientSubnet = 2
	// recovery is how long the cluster has for each stage of settling down.
	recovery = 45 * time.Second
)

// world is a cluster and all around it. It lives in a synctest bubble.
type world struct {
	t         *testing.T
	plan      plan
	journal   journal
	network   *network
	zooKeeper *zooKeeper
	machines  []*machine
	// processes counts the supervisors and every life of a broker, until its last goroutine has returned.
	processes sync.WaitGroup

	mu      sync.Mutex
	clients map[string]*sockets
}

// simulate runs a plan, and fails the test for whatever goes wrong.
func simulate(t *testing.T, p plan) history.Summary {
	w := &world{
		t: t, plan: p, journal: journal{os.Stdout, time.Now()},
		network: newNetwork(p.latency, rand.New(rand.NewPCG(p.seed, 1))), clients: map[string]*sockets{},
	}
	w.zooKeeper = w.startZooKeeper()
	ctx, stop := context.WithCancel(t.Context())
	defer func() {
		stop()
		w.processes.Wait()
		w.zooKeeper.stop()
		time.Sleep(time.Minute) // a goroutine that is left after this fails the test
	}()
	options := history.Options{
		Seed: p.seed, MinISR: p.minISR, Pause: 150 * time.Millisecond, Patience: recovery,
		Dial: func(ctx context.Context, name, address string) (net.Conn, error) {
			return w.client(name).dial(ctx, "tcp", address)
		},
		Logf: func(format string, args ...any) { w.journal.printf("client", format, args...) },
	}
	for id := range p.brokers {
		m := w.newMachine(id)
		w.machines, options.Addrs = append(w.machines, m), append(options.Addrs, m.address.String())
		w.processes.Go(func() { m.supervise(ctx) })
	}
	workloads, err := history.Start(ctx, options)
	probe.Must(t, err)
	defer workloads.Close()

	w.injectFaults(workloads)
	w.journal.printf("fault", "all are over")
	mending := time.AfterFunc(recovery/3, func() { w.mendWipedDisks(ctx, workloads) })
	h := workloads.Settle(ctx)
	mending.Stop()
	w.judge(h)
	return h.Summary()
}

func (w *world) injectFaults(workloads *history.Run) {
	var faults sync.WaitGroup
	defer faults.Wait()
	for _, planned := range w.plan.faults {
		faults.Go(func() {
			time.Sleep(planned.at)
			f := &fault{world: w, plannedFault: planned, workloads: workloads, random: rand.New(rand.NewPCG(planned.seed, 0))}
			f.logf("begins")
			f.inject(f)
			f.logf("ends")
		})
	}
}

// mendWipedDisks does what the controller asks of an operator when the last replica in sync has lost
// its disk. Every committed record was on another disk too, so the history must still come out whole.
func (w *world) mendWipedDisks(ctx context.Context, workloads *history.Run) {
	for id, m := range w.machines {
		if !m.wasWiped.Load() {
			continue
		}
		for _, p := range w.zooKeeper.waitingFor(id) {
			w.journal.printf("operator", "asks for an unclean election in %v, and gets error %v", p, workloads.ElectUnclean(ctx, p))
		}
	}
}

// judge stops the brokers, and holds the history against their disks.
func (w *world) judge(h *history.History) {
	w.zooKeeper.mu.Lock()
	h.Elections = w.zooKeeper.elections
	w.zooKeeper.mu.Unlock()
	disks := map[int32]history.Disk{}
	for id, m := range w.machines {
		m.shutDown()
		disks[int32(id)] = history.Disk{FS: m.disk, LogDirs: w.plan.logDirs}
	}
	probe.Must(w.t, h.Inspect(disks))
	for _, violation := range h.Check() {
		w.t.Errorf("%s%v", violationMark, violation)
	}
	if s := h.Summary(); !w.t.Failed() && min(s.Acknowledged, s.Reads, s.Committed, s.Commits, s.Copied, s.Elections) == 0 {
		w.t.Errorf("some workload did nothing: %v", s)
	}
}

// client returns the sockets of the client with this name, which has a host to itself.
func (w *world) client(name string) *sockets {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.clients[name] == nil {
		w.clients[name] = w.network.open(netip.AddrFrom4([4]byte{10, 0, clientSubnet, byte(1 + len(w.clients))}))
	}
	return w.clients[name]
}
