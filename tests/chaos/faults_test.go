//go:build compat && linux

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"gregor/tests/history"
)

// kind is a kind of fault. Its inject returns once the fault is over.
type kind struct {
	name   string
	inject func(*fault) error
}

// kinds each come once in a round. A second wiped disk could take a record's last copy.
var kinds = []kind{
	{"kill -9", func(f *fault) error { return f.kill(f.victims[:1]) }},
	{"kill -9 of several", func(f *fault) error { return f.kill(f.victims[:2+f.random.IntN(len(f.victims)-1)]) }},
	{"clean restart", func(f *fault) error { return f.victim().whileDown(syscall.SIGTERM, f.idle) }},
	{"SIGSTOP", func(f *fault) error { return f.victim().whilePaused(f.wait) }},
	{"partition", (*fault).partition},
	{"one-way loss of packets", (*fault).losePackets},
	{"one-way loss of connections", (*fault).loseConnections},
	{"cut from ZooKeeper", func(f *fault) error { return f.cut(fromZooKeeper(f.victim())) }},
	{"loss of the ZooKeeper quorum", func(f *fault) error { return f.site.ensemble.withoutQuorum(f.random.Perm(len(zooKeeperIPs)), f.wait) }},
	{"full disk", func(f *fault) error { return f.victim().whileFull(f.wait) }},
	{wipedDisk, (*fault).wipe},
	{"reassignment", (*fault).reassign},
	{"topic deletion", func(f *fault) error { return f.operate(f.workloads.ReplaceTopic) }},
}

const (
	wipedDisk = "wiped disk"
	// A fault begins up to longestGap after the one before it, so that some overlap and some come alone.
	longestGap, longestFault = 8 * time.Second, 2 * sessionTimeout
)

// errRefused is an operator's request that the cluster did not take. Amid faults that is no violation.
var errRefused = errors.New("refused")

// fault is one entry of a schedule.
type fault struct {
	kind
	*cluster
	workloads  *history.Run
	at, length time.Duration
	// victims has every machine. A fault takes as many as it needs from the front.
	victims []*machine
	random  *rand.Rand
}

// schedule depends on nothing but the seed.
func (c *cluster) schedule(seed uint64, workloads *history.Run) (faults []*fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	upTo := func(most time.Duration) time.Duration {
		return time.Duration(random.Int64N(int64(most))).Round(time.Millisecond)
	}
	var at time.Duration
	for _, i := range random.Perm(len(kinds)) {
		at += upTo(longestGap)
		f := &fault{
			kind: kinds[i], cluster: c, workloads: workloads, at: at, length: time.Second + upTo(longestFault-time.Second),
			victims: slices.Clone(c.machines), random: rand.New(rand.NewPCG(seed, random.Uint64())),
		}
		random.Shuffle(len(f.victims), func(i, j int) { f.victims[i], f.victims[j] = f.victims[j], f.victims[i] })
		faults = append(faults, f)
	}
	return faults
}

// run reports whether the fault happened.
func (f *fault) run() bool {
	time.Sleep(f.at)
	f.journal.Printf("fault begins: %s, for %v, with victims in the order %v", f.name, f.length, f.victims)
	err := f.inject(f)
	f.journal.Printf("fault ends: %s, with error %v", f.name, err)
	if err != nil && !errors.Is(err, errRefused) {
		f.t.Errorf("%s: %v", f.name, err)
	}
	return err == nil
}

func (f *fault) victim() *machine { return f.victims[0] }
func (f *fault) wait()            { time.Sleep(f.length) }

func (f *fault) idle() error {
	f.wait()
	return nil
}

func (f *fault) kill(victims []*machine) error {
	errs := make([]error, len(victims))
	var kills sync.WaitGroup
	for i, m := range victims {
		kills.Go(func() { errs[i] = m.whileDown(syscall.SIGKILL, f.idle) })
	}
	kills.Wait()
	return errors.Join(errs...)
}

func (f *fault) wipe() error {
	return f.victim().whileDown(syscall.SIGKILL, func() error {
		f.wait()
		return os.RemoveAll(f.victim().logDir())
	})
}

func (f *fault) cut(cuts []cut) error { return f.site.network.during(f.wait, cuts...) }

func fromZooKeeper(m *machine) (cuts []cut) {
	for _, ip := range zooKeeperIPs {
		cuts = append(cuts, dropPackets(m.host, ip))
	}
	return cuts
}

// partition parts one or two brokers from the others, and half the time from ZooKeeper. Clients reach both sides.
func (f *fault) partition() error {
	size, losesZooKeeper := 1+f.random.IntN(2), f.random.IntN(2) == 0
	var cuts []cut
	for _, inside := range f.victims[:size] {
		for _, outside := range f.victims[size:] {
			cuts = append(cuts, dropPackets(inside.host, outside.ip()), dropPackets(outside.host, inside.ip()))
		}
		if losesZooKeeper {
			cuts = append(cuts, fromZooKeeper(inside)...)
		}
	}
	return f.cut(cuts)
}

// losePackets has a broker hear its clients and another broker, which do not hear it.
func (f *fault) losePackets() error {
	return f.cut([]cut{dropPackets(f.victim().host, clientsIP), dropPackets(f.victim().host, f.victims[1].ip())})
}

// loseConnections leaves a broker able to call the others and not to be called by them, or the reverse.
func (f *fault) loseConnections() error {
	inward := f.random.IntN(2) == 0
	var cuts []cut
	for _, other := range f.victims[1:] {
		from, to := f.victim().host, other.host
		if inward {
			from, to = to, from
		}
		cuts = append(cuts, barConnections(from, to))
	}
	return f.cut(cuts)
}

// reassign kills a broker as soon as the moves have been asked for, so that they are caught under way.
func (f *fault) reassign() error {
	seed := f.random.Uint64()
	if err := f.operate(func(ctx context.Context) error { return f.workloads.Reassign(ctx, seed) }); err != nil {
		return err
	}
	return f.kill(f.victims[:1])
}

// operate repeats a request until the cluster takes it.
func (f *fault) operate(request func(context.Context) error) error {
	if err := retry(3*longestFault, func() error {
		ctx, cancel := context.WithTimeout(f.t.Context(), longestFault)
		defer cancel()
		return request(ctx)
	}); err != nil {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return nil
}
