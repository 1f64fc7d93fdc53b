package controller

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gregor/protocol"
	"gregor/zkclient"
)

var (
	anyBroker   = rapid.Int32Range(1, 4)
	anyReplicas = rapid.SliceOfNDistinct(anyBroker, 1, 3, rapid.ID)
	anyTopic    = rapid.SampledFrom([]string{"a", "b"})
)

// TestRandomHistories lets brokers, disks, leaders, operators and controllers do as
// they please. It checks every write, what the brokers end up believing, and that
// no election throws away a committed record which a candidate still had.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 4 { // the default of 100 histories is too few
			h := newHistory(t)
			t.Repeat(map[string]func(*rapid.T){
				"brokers change":        func(*rapid.T) { h.churn(); h.must(h.tell(brokersChanged{h.liveBrokers()})) },
				"controller fails over": func(*rapid.T) { h.churn(); h.must(h.elect()) },
				"controller is doomed":  func(t *rapid.T) { h.lifespan = rapid.IntRange(1, 3).Draw(t, "lifespan") },
				"reply is lost":         func(*rapid.T) { h.loseNextReply = true },
				"broker shuts down":     h.shutDown,
				"disk fails or heals":   h.toggleDisk,
				"topic grows":           h.growTopic,
				"topic is deleted":      h.deleteTopic,
				"policy changes":        h.changePolicy,
				"election is asked for": h.askForElection,
				"partition is moved":    h.move,
				"leaders work":          h.work,
				"proposals land":        h.landProposals,
				"":                      func(*rapid.T) { h.checkBeliefs() },
			})
			h.checkRecovery()
		}
	})
}

type leadership struct {
	partitionID
	epoch int32
}

type history struct {
	*world
	t         *rapid.T
	ledBy     map[leadership]int64 // the epoch of the broker that was told to lead
	committed map[partitionID][]int32
	proposals map[partitionID]proposal
	unclean   bool // an operator is asking for such an election
}

func newHistory(t *rapid.T) *history {
	h := &history{world: newWorld(), t: t, ledBy: map[leadership]int64{}, committed: map[partitionID][]int32{}, proposals: map[partitionID]proposal{}}
	h.onWrite, h.onDelete = h.checkWrite, h.checkDelete
	for id := range int32(3) {
		h.register(id + 1)
	}
	h.putTopic("a", [][]int32{{1, 2, 3}, {2, 1}}, true)
	h.policies["a"] = policy{minISR: 2}
	h.must(h.elect())
	return h
}

func (h *history) must(err error) {
	if err != nil {
		h.t.Fatalf("%v\n%s", err, &h.transcript)
	}
}

func (h *history) require(ok bool, rule string, p zkclient.TopicPartition) {
	if !ok {
		h.t.Fatalf("%v breaks the rule: %s\n%s", p, rule, &h.transcript)
	}
}

func (h *history) isLive(id int32) bool { return h.brokers[id].Epoch != 0 }
func (h *history) isUp(id int32) bool   { return h.isLive(id) && !h.host(id).failed }

func (h *history) partitions() (all []zkclient.TopicPartition) {
	for _, name := range slices.Sorted(maps.Keys(h.topics)) {
		for index := range h.topics[name].Replicas {
			all = append(all, zkclient.TopicPartition{Topic: name, Partition: int32(index)})
		}
	}
	return all
}

func (h *history) assignment(p zkclient.TopicPartition) zkclient.Assignment {
	return h.topics[p.Topic].Assignment(p.Partition)
}

func (h *history) churn() {
	for _, id := range rapid.SliceOfN(anyBroker, 0, 3).Draw(h.t, "brokers") {
		h.damage(id, rapid.SampledFrom([]protocol.LogCondition{protocol.LogIntact, protocol.LogUnclean, protocol.LogLost}).Draw(h.t, "stop"))
		if delete(h.brokers, id); rapid.IntRange(0, 2).Draw(h.t, "up") > 0 {
			h.register(id)
		}
	}
}

func (h *history) damage(id int32, condition protocol.LogCondition) {
	h.note("the logs of %d become %s", id, conditionNames[condition])
	for _, p := range h.partitions() {
		if log := h.host(id).log(h.idOf(p)); condition != protocol.LogIntact {
			log.condition, log.epochs = max(log.condition, condition), log.epochs[:rapid.IntRange(0, len(log.epochs)).Draw(h.t, "end")]
		}
	}
}

func (h *history) shutDown(t *rapid.T) {
	id := anyBroker.Draw(t, "broker")
	h.lifespan = 0
	h.must(h.tell(shutdownRequested{id, h.brokers[id].Epoch}))
	for _, p := range h.partitions() {
		if state := h.stateOf(p); h.isLive(id) && state.Leader != zkclient.NoLeader && slices.Contains(state.ISR, id) {
			h.require(len(state.ISR) == 1, "a broker that shuts down keeps no seat that another can fill", p)
		}
	}
}

func (h *history) toggleDisk(t *rapid.T) {
	id := anyBroker.Draw(t, "broker")
	if h.machine.stopping[id] {
		return // it is no longer asked
	}
	if h.host(id).failed = !h.host(id).failed; h.host(id).failed {
		h.damage(id, protocol.LogUnclean)
	}
	h.must(h.tell(logDirsChanged{[]int32{id}}))
}

func (h *history) growTopic(t *rapid.T) {
	name := anyTopic.Draw(t, "topic")
	_, exists := h.topics[name]
	h.putTopic(name, append(slices.Clone(h.topics[name].Replicas), anyReplicas.Draw(t, "replicas")), exists || rapid.Bool().Draw(t, "with id"))
	topic := h.topics[name]
	topic.Grows = rapid.Bool().Draw(t, "grows")
	h.topics[name] = topic
	h.must(h.tell(h.readTopics(name)))
}

func (h *history) deleteTopic(*rapid.T) {
	h.must(h.tell(h.removeTopic("b")))
}

func (h *history) changePolicy(t *rapid.T) {
	h.policies["b"] = policy{minISR: rapid.IntRange(1, 3).Draw(t, "min ISR"), unclean: rapid.Bool().Draw(t, "unclean")}
	h.must(h.tell(configsChanged{}))
}

func (h *history) askForElection(t *rapid.T) {
	e := rapid.SampledFrom([]event{rebalanceDue{}, electionRequested{kind: PreferredElection}, electionRequested{kind: UncleanElection}}).Draw(t, "election")
	request, _ := e.(electionRequested)
	h.unclean = request.kind == UncleanElection
	h.must(h.tell(e))
	h.unclean = false
}

func (h *history) move(t *rapid.T) {
	p := rapid.SampledFrom(h.partitions()).Draw(t, "partition")
	switch rapid.SampledFrom([]string{"request", "cancel", "list"}).Draw(t, "how") {
	case "request":
		h.must(h.tell(reassignmentRequested{zkclient.Targets{p: anyReplicas.Draw(t, "target")}}))
	case "cancel":
		h.must(h.tell(reassignmentRequested{zkclient.Targets{p: nil}}))
	case "list":
		h.listed[p] = anyReplicas.Draw(t, "target")
		h.must(h.tell(reassignmentsListed{maps.Clone(h.listed)}))
	}
}

func (h *history) work(t *rapid.T) {
	for _, p := range h.partitions() {
		h.lead(p, func() bool { return rapid.IntRange(0, 4).Draw(t, "keeps up") < 4 })
	}
}

// lead has a leader append a record, be fetched from, commit what it may and propose an ISR.
func (h *history) lead(name zkclient.TopicPartition, keepsUp func() bool) {
	p, state := h.idOf(name), h.stateOf(name)
	if state.Leader == zkclient.NoLeader {
		return
	}
	leader := h.host(state.Leader).log(p)
	leader.epochs = append(slices.Clone(leader.epochs), state.LeaderEpoch)
	current := filter(h.assignment(name).Replicas, func(id int32) bool {
		role, told := h.host(id).roles[p]
		return id == state.Leader || h.isUp(id) && told && role.LeaderEpoch == state.LeaderEpoch && keepsUp()
	})
	for _, id := range current {
		h.host(id).log(p).epochs = leader.epochs
	}
	pending, inFlight := h.proposals[p]
	if inFlight = inFlight && pending.leaderEpoch == state.LeaderEpoch; !inFlight {
		h.proposals[p] = h.propose(name, state.LeaderEpoch, current)
	}
	if len(state.Eligible) == 0 && !slices.ContainsFunc(slices.Concat(state.ISR, h.proposals[p].isr), notIn(current)) {
		h.committed[p] = leader.epochs
	}
}

func (h *history) landProposals(*rapid.T) {
	for _, p := range h.partitions() {
		if proposal, found := h.proposals[h.idOf(p)]; found {
			h.note("%v: isr=%v of epoch %d lands: %t", p, proposal.isr, proposal.leaderEpoch, h.land(proposal))
		}
	}
	clear(h.proposals)
	h.must(h.tell(isrsChanged{h.partitions()}))
}

func (h *history) holdsAll(id int32, p partitionID) bool {
	log, committed := h.host(id).log(p).epochs, h.committed[p]
	return len(log) >= len(committed) && slices.Equal(log[:len(committed)], committed)
}

func (h *history) checkWrite(name zkclient.TopicPartition, before, after zkclient.PartitionState) {
	p := h.idOf(name)
	h.require(after.LeaderEpoch == before.LeaderEpoch+1, "each write starts the next epoch", name)
	h.require(len(after.ISR) > 0, "the ISR is never empty", name)
	if after.Leader == zkclient.NoLeader {
		return
	}
	h.require(h.isLive(after.Leader) && slices.Contains(after.ISR, after.Leader), "a leader is live and in sync", name)
	if before.Leader != zkclient.NoLeader || before.Version == zkclient.NoVersion {
		return // checkBeliefs sees to it that the ISR holds every committed record
	}
	winner, candidates := h.host(after.Leader).log(p), slices.Concat(before.ISR, before.Eligible)
	if !h.unclean && !h.policies[name.Topic].unclean {
		h.require(winner.condition != protocol.LogLost, "a lost log does not lead", name)
		h.require(h.holdsAll(after.Leader, p) || !slices.ContainsFunc(candidates, func(id int32) bool {
			return h.holdsAll(id, p) && h.host(id).log(p).condition != protocol.LogLost
		}), "an election keeps the committed records that are left", name)
	}
	if !h.holdsAll(after.Leader, p) {
		h.committed[p] = nil
	}
}

func (h *history) checkDelete(id int32, p partitionID) {
	if h.idOf(p.TopicPartition) == p && int(p.Partition) < len(h.topics[p.Topic].Replicas) {
		state := h.stateOf(p.TopicPartition)
		h.require(!slices.Contains(slices.Concat(h.assignment(p.TopicPartition).Replicas, state.ISR, state.Eligible), id), "a log in use is not deleted", p.TopicPartition)
	}
}

func (h *history) checkBeliefs() {
	for id := range h.brokers {
		h.require(reflect.DeepEqual(h.host(id).live, h.liveBrokers()), "each broker knows who is live", zkclient.TopicPartition{})
		h.require(len(h.host(id).metadata) == len(h.partitions()), "each broker knows which partitions there are", zkclient.TopicPartition{})
	}
	for _, name := range h.partitions() {
		h.checkSeats(name)
		p, state, replicas := h.idOf(name), h.stateOf(name), h.assignment(name).Replicas
		agrees := func(info partitionInfo) bool {
			return info.Leader == state.Leader && info.LeaderEpoch == state.LeaderEpoch && slices.Equal(info.Replicas, replicas)
		}
		for id := range h.brokers {
			known, role := h.host(id).metadata[p], h.host(id).roles[p]
			h.require(agrees(known) && slices.Equal(known.ISR, state.ISR), "each broker knows the leader and the ISR", name)
			h.require(!slices.ContainsFunc(filter(replicas, notIn(known.offline)), func(id int32) bool { return !h.isLive(id) }), "each broker knows what is dead", name)
			h.require(!slices.ContainsFunc(known.offline, h.isUp), "nothing stays offline without cause", name)
			serves := slices.Contains(replicas, id) && state.Version != zkclient.NoVersion && (!h.machine.stopping[id] || id == state.Leader)
			h.require(h.host(id).failed || agrees(role) == serves || h.machine.stopping[id] && state.Leader == zkclient.NoLeader, "replicas, and only they, know their role", name)
		}
	}
}

func (h *history) checkSeats(name zkclient.TopicPartition) {
	p, state := h.idOf(name), h.stateOf(name)
	for _, id := range slices.Concat(state.ISR, state.Eligible) {
		h.require(slices.Contains(h.assignment(name).Replicas, id), "candidates are replicas", name)
		if h.host(id).log(p).condition == protocol.LogIntact {
			h.require(h.holdsAll(id, p), "a candidate whose log is intact has every committed record", name)
			h.require(state.Leader != zkclient.NoLeader || !h.isUp(id) || h.machine.stopping[id], "there is a leader if there can be", name)
		}
	}
	if state.Leader == zkclient.NoLeader {
		return
	}
	for _, id := range state.ISR {
		h.require(h.isUp(id) && state.BrokerEpochs[id] == h.brokers[id].Epoch, "an ISR with a leader is steady", name)
	}
	term, life := leadership{p, state.LeaderEpoch}, h.brokers[state.Leader].Epoch
	h.require(h.ledBy[term] == 0 || h.ledBy[term] == life, "an epoch is led by one life of one broker", name)
	h.ledBy[term] = life
}

// checkRecovery ends the faults, after which all work must get done.
func (h *history) checkRecovery() {
	h.lifespan, h.unclean = 0, true
	for id := range int32(4) {
		h.host(id + 1).failed = false
		h.register(id + 1)
	}
	h.must(h.tell(brokersChanged{h.liveBrokers()}))
	h.must(h.tell(electionRequested{kind: UncleanElection}))
	h.landProposals(nil)
	for _, p := range h.partitions() {
		h.lead(p, func() bool { return true })
	}
	h.landProposals(nil)
	h.must(h.tell(rebalanceDue{}))
	h.checkBeliefs()
	for _, p := range h.partitions() {
		a, state := h.assignment(p), h.stateOf(p)
		h.require(!a.Moving() && len(h.listed) == 0, "every reassignment ends", p)
		h.require(state.Leader == a.Replicas[0] && len(state.ISR) == len(a.Replicas), "the preferred replica leads a full ISR", p)
	}
}
