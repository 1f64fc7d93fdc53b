package group

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestNoOrderOfEventsStrandsAGroup(t *testing.T) {
	for seed := range uint64(500) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld()
		w.settings.MaxSize, w.settings.InitialRebalanceDelay = 2+random.IntN(5), time.Duration(random.IntN(2))*3*time.Second
		insist := func(holds bool, what string) {
			if !holds {
				t.Fatalf("seed %d: want that %s, after\n%s", seed, what, &w.transcript)
			}
		}
		for range 200 {
			words := randomCommand(random)
			fmt.Fprintln(&w.transcript, words)
			w.command(t, words)
			w.deliver()
			w.checkInvariants(insist)
		}
		w.wait(time.Hour)
		insist(w.state == Empty && len(w.waiting) == 0 && w.nextTick().IsZero(), "a group that nobody talks to answers everyone and comes to rest")
	}
}

func randomCommand(random *rand.Rand) []string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := pick("a", "b", "c", "d", "e", "f")
	switch kind := pick("join", "join", "join", "sync", "sync", "sync", "heartbeat", "commit", "leave", "hang-up", "wait", "other"); kind {
	case "join":
		habits := map[string]string{"a": "rebalance=5s", "b": "v4", "c": "v4", "d": "instance=x", "e": "instance=x", "f": "instance=y"}
		return []string{kind, name, habits[name], "protocols=" + pick("range", "range", "range,sticky", "sticky,range", "sticky", "range:more")}
	case "wait":
		return []string{kind, pick("1s", "4s", "9s")}
	case "other":
		return [][]string{{"fail-over"}, {"store", "fails"}, {"store", "works"}, {"store", "works"}, {"remove", "x"}}[random.IntN(5)]
	default:
		return []string{kind, name}
	}
}

func (w *world) checkInvariants(insist func(holds bool, what string)) {
	joining, syncing, weight := 0, 0, 0
	for _, mb := range w.invited {
		weight += mb.weight()
	}
	for place, mb := range w.members {
		insist(mb.place == place && w.find(mb.Identity) == mb && w.byID[mb.MemberID] == mb, "each member can be found")
		insist(!mb.deadline.IsZero() || mb.joining != nil || mb.syncing != nil, "a member that does not wait has a deadline")
		insist(slices.ContainsFunc(mb.Protocols, w.allOffer), "the members have a protocol in common")
		if weight += mb.weight(); mb.joining != nil {
			joining++
		}
		if mb.syncing != nil {
			syncing++
		}
	}
	insist(weight == w.memberBytes+w.invitedBytes, "its memory is counted")
	insist(len(w.byID) == len(w.members), "no former member can be found")
	insist(joining+syncing == len(w.waiting), "each call that is owed a reply is held")
	insist(len(w.waiting) == 0 || !w.rebalance.due.IsZero(), "every wait has a deadline")
	insist(joining == 0 || w.state == PreparingRebalance && joining == w.rebalance.joined, "joins wait only for a rebalance, and are counted")
	insist(syncing == 0 || w.state == CompletingRebalance, "syncs wait only for the leader")
	if w.state != PreparingRebalance {
		insist((w.state == Empty) == (len(w.members) == 0), "only an empty group has no members")
		insist(w.state == Empty || w.byID[w.leader.MemberID] == w.leader, "the leader is a member")
	}
	if w.state == Stable {
		stored := newMachine(w.surroundings, w.id)
		insist(stored.restore(w.last) == nil && stored.generation == w.generation, "a stable generation is in the log")
		insist(slices.Equal(ids(stored.describeMembers()), ids(w.describeMembers())), "so are its members")
	}
}

func TestHeartbeatAllocatesNothing(t *testing.T) {
	w := newWorld()
	w.form("a", "b", "c")
	claim := w.client("b").claim()
	allocations := testing.AllocsPerRun(100, func() {
		w.now = w.now.Add(time.Millisecond)
		check(t, w.heartbeat(claim))
	})
	if allocations > 0 {
		t.Errorf("a heartbeat makes %v allocations", allocations)
	}
}

// BenchmarkRebalance should take about as long for each member in a large group as in a small one.
func BenchmarkRebalance(b *testing.B) {
	for _, size := range []int{200, 20_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			w, names := newWorld(), make([]string, size)
			for i := range names {
				names[i] = fmt.Sprint("member", i)
			}
			for b.Loop() {
				w.form(names...)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/member")
		})
	}
}
