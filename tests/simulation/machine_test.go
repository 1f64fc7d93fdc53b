//go:build synctests

package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/broker"
	"gregor/conf"
	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
)

const restartPause = 100 * time.Millisecond

// machine is a host with a disk, and a supervisor that keeps a broker running. The world's lock guards it.
type machine struct {
	*world
	name     string
	address  netip.AddrPort
	settings map[string]string

	disk *vfs.Mem
	luck *rand.Rand
	// process is the latest.
	process *process
	// holds counts the faults that keep it down.
	holds int
	// diskFaults are each asked before every call to the disk.
	diskFaults []*vfs.Fault
	// syncFailed says that the system has dropped whatever was not synced, though this process can still read it.
	syncFailed bool
	wasWiped   atomic.Bool
}

// process is one life of a broker.
type process struct {
	sockets *sockets
	logger  *logrus.Logger
	// over ends when the process does, and stopping when it is asked to.
	over, stopping context.Context
	end, stop      context.CancelFunc
	// excused says that its disk has failed it, so that it may stop by itself.
	excused atomic.Bool
}

func (w *world) newMachine(id int) *machine {
	m := &machine{
		world: w, name: fmt.Sprint("broker-", id), address: netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(1 + id)}), 9092),
		settings: maps.Clone(w.plan.settings()), disk: vfs.NewMem(), luck: rand.New(rand.NewPCG(w.plan.seed, uint64(id))),
	}
	m.settings["broker.id"], m.settings["listeners"] = strconv.Itoa(id), "PLAINTEXT://"+m.address.String()
	return m
}

func (m *machine) host() host { return m.address.Addr() }

func (m *machine) supervise(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(restartPause) {
		if p := m.boot(ctx); p != nil {
			<-p.over.Done()
		}
	}
}

// boot starts a process that stops with ctx, unless the machine is held down.
func (m *machine) boot(ctx context.Context) *process {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.holds > 0 {
		return nil
	}
	p, disk := &process{sockets: m.network.open(m.host()), logger: m.journal.logger(m.name)}, m.disk
	p.over, p.end = context.WithCancel(context.WithoutCancel(ctx))
	p.stopping, p.stop = context.WithCancel(ctx)
	disk.SetFault(func(op vfs.Op, path string) error { return m.beforeDiskCall(p, op, path) })
	m.process = p
	m.processes.Go(func() {
		defer p.stop()
		m.run(p, disk)
		m.mu.Lock()
		defer m.mu.Unlock()
		if p.over.Err() == nil {
			m.end(killed)
		}
	})
	return p
}

func (m *machine) run(p *process, disk *vfs.Mem) {
	settings, err := conf.New(m.settings)
	probe.Must(m.t, err)
	context.AfterFunc(p.over, p.stop)
	b, err := broker.Start(p.stopping, settings, broker.Options{Logger: p.logger, FS: disk, Dial: p.sockets.dial, Listen: p.sockets.listen})
	if err != nil {
		p.logger.WithError(err).Error("The start failed")
		return
	}
	context.AfterFunc(p.over, b.Abort)
	select {
	case <-p.stopping.Done():
	case <-b.Done():
	}
	if err := b.Close(); err != nil && p.over.Err() == nil && !p.excused.Load() {
		m.t.Errorf("%s stopped with nothing wrong with its disk: %v", m.name, err)
	}
}

func (m *machine) beforeDiskCall(p *process, op vfs.Op, path string) error {
	if op == vfs.OpSync {
		runtime.Gosched() // it takes no virtual time, but others get on meanwhile
	}
	m.mu.Lock()
	faults := m.diskFaults
	m.mu.Unlock()
	for _, fault := range faults {
		if p.over.Err() != nil {
			break
		}
		if err := (*fault)(op, path); err != nil {
			p.excused.Store(true)
			return err
		}
	}
	if p.over.Err() != nil {
		return syscall.EIO // the next process has a copy of this disk
	}
	return nil
}

func (m *machine) addDiskFault(fault vfs.Fault) (remove func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.diskFaults = append(slices.Clip(m.diskFaults), &fault)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.diskFaults = slices.DeleteFunc(slices.Clone(m.diskFaults), func(f *vfs.Fault) bool { return f == &fault })
	}
}

// ending is how a process goes.
type ending string

const (
	killed    ending = "is killed"
	powerless ending = "loses power"
	wiped     ending = "loses its disk"
)

// silence needs the world's lock, as end does.
func (m *machine) silence(how ending) {
	m.process.logger.SetLevel(logrus.PanicLevel)
	m.process.sockets.end(how != killed)
}

// end leaves the disk as the next process will find it.
func (m *machine) end(how ending) {
	m.silence(how)
	defer m.process.end()
	switch {
	case how == wiped:
		m.disk = vfs.NewMem()
		m.wasWiped.Store(true)
	case how == powerless || m.syncFailed:
		luck := m.luck
		if luck.IntN(2) == 0 {
			luck = nil
		}
		m.disk = m.disk.AfterPowerCut(luck)
	default:
		m.disk = m.disk.AfterKill()
	}
	m.syncFailed = false
}

// crash ends the machines' processes at one moment, and holds them down.
func (w *world) crash(how ending, machines ...*machine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var names []string
	for _, m := range machines {
		m.silence(how) // none may live to tell of another's death
		names = append(names, m.name)
	}
	w.journal.printf("fault", "%s %s", strings.Join(names, " and "), how)
	for _, m := range machines {
		m.holds++
		m.end(how)
	}
}

// shutDown stops the broker cleanly, and holds the machine down.
func (m *machine) shutDown() {
	m.mu.Lock()
	m.holds++
	p := m.process
	m.mu.Unlock()
	p.stop()
	<-p.over.Done()
}

func (m *machine) release() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holds--
}
