package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/protocol"
	"gregor/zkclient"
)

// world stands in for ZooKeeper, the runner and the brokers around a machine, and
// keeps a transcript.
type world struct {
	zxid     int64
	brokers  map[int32]zkclient.Broker
	topics   map[string]zkclient.Topic
	states   map[zkclient.TopicPartition]zkclient.PartitionState
	policies map[string]policy
	listed   zkclient.Targets // in /admin/reassign_partitions

	unreadable, unwritable map[zkclient.TopicPartition]bool
	// begun holds the partitions whose znodes have outlasted their states.
	begun         map[zkclient.TopicPartition]bool
	loseNextReply bool
	tickScheduled bool

	machine         *machine
	controllerEpoch int32
	// lifespan, if positive, counts down the writes after which the controller is replaced.
	lifespan   int
	hosts      map[int32]*host
	response   respond
	onWrite    func(p zkclient.TopicPartition, before, after zkclient.PartitionState)
	onDelete   func(brokerID int32, p partitionID)
	transcript strings.Builder
}

func newWorld() *world {
	return &world{
		brokers: map[int32]zkclient.Broker{}, topics: map[string]zkclient.Topic{}, policies: map[string]policy{},
		listed: zkclient.Targets{}, hosts: map[int32]*host{}, onDelete: func(int32, partitionID) {},
		states:     map[zkclient.TopicPartition]zkclient.PartitionState{},
		unreadable: map[zkclient.TopicPartition]bool{}, unwritable: map[zkclient.TopicPartition]bool{},
		begun:   map[zkclient.TopicPartition]bool{},
		onWrite: func(zkclient.TopicPartition, zkclient.PartitionState, zkclient.PartitionState) {},
	}
}

func (w *world) tick() int64 {
	w.zxid++
	return w.zxid
}

func (w *world) register(id int32) {
	w.brokers[id] = zkclient.Broker{ID: id, Epoch: w.tick()}
	w.host(id).life = life{roles: map[partitionID]partitionInfo{}}
}

func (w *world) liveBrokers() []zkclient.Broker {
	return slices.SortedFunc(maps.Values(w.brokers), func(a, b zkclient.Broker) int { return int(a.ID - b.ID) })
}

func (w *world) newID() zkclient.UUID { return zkclient.UUID{byte(w.tick()), byte(w.zxid >> 8), 1} }

func (w *world) putTopic(name string, replicas [][]int32, withID bool) {
	topic, exists := w.topics[name]
	if !exists {
		topic = zkclient.Topic{Name: name, CreatedAt: w.tick(), ID: w.newID(), Adding: map[int32][]int32{}, Removing: map[int32][]int32{}}
	}
	if topic.Replicas = replicas; !withID {
		topic.ID = zkclient.UUID{}
	}
	w.topics[name] = topic
}

func (w *world) removeTopic(name string) topicsDeleted {
	deleted := topicsDeleted{map[string]zkclient.UUID{name: w.topics[name].ID}}
	delete(w.topics, name)
	maps.DeleteFunc(w.states, func(p zkclient.TopicPartition, _ zkclient.PartitionState) bool { return p.Topic == name })
	return deleted
}

func (w *world) idOf(p zkclient.TopicPartition) partitionID {
	return partitionID{p, w.topics[p.Topic].ID}
}

func (w *world) stateOf(p zkclient.TopicPartition) zkclient.PartitionState {
	if state, found := w.states[p]; found {
		return state
	}
	return neverLed
}

func (w *world) putState(p zkclient.TopicPartition, state zkclient.PartitionState) zkclient.PartitionState {
	state.Version = w.stateOf(p).Version + 1
	w.states[p] = state
	return state
}

func (w *world) elect() error {
	w.machine = newMachine()
	w.controllerEpoch++
	for _, h := range w.hosts {
		h.metadata, h.replies = nil, nil
	}
	err := w.tell(tookOver{w.liveBrokers(), w.readTopics(slices.Sorted(maps.Keys(w.topics))...).topics})
	if err == nil && len(w.listed) > 0 {
		err = w.tell(reassignmentsListed{maps.Clone(w.listed)})
	}
	return err
}

func (w *world) readTopics(names ...string) topicsChanged {
	var changed topicsChanged
	for _, name := range names {
		if topic, found := w.topics[name]; found {
			changed.topics = append(changed.topics, topic)
		} else {
			changed.gone = append(changed.gone, name)
		}
	}
	return changed
}

// tell runs the round of an event, and then those of the brokers' replies.
func (w *world) tell(e event) error {
	for rounds := 0; e != nil; rounds++ {
		if err := w.runRound(e); err != nil || rounds > 40 {
			return errors.Join(err, fmt.Errorf("round %d failed", rounds))
		}
		e = w.nextReplies()
	}
	return nil
}

// wait lets so many ticks' time pass.
func (w *world) wait(ticks int32) (err error) {
	for ; ticks > 0 && w.tickScheduled && err == nil; ticks-- {
		w.tickScheduled = false
		err = w.tell(ticked{})
	}
	return err
}

func (w *world) runRound(e event) error {
	for steps := 0; e != nil; steps++ {
		actions, err := w.machine.step(e)
		if err != nil || steps > 20 {
			return errors.Join(err, fmt.Errorf("the round failed at step %d", steps))
		}
		e = nil
		for _, a := range actions {
			if e != nil {
				return fmt.Errorf("%T follows an action that awaits its answer", a)
			}
			e = w.perform(a)
		}
		switch e.(type) {
		case statesWritten, assignmentsWritten:
			if w.lifespan--; w.lifespan == 0 {
				w.note("the controller is replaced")
				return w.elect()
			}
		}
	}
	return nil
}

func (w *world) note(format string, args ...any) {
	fmt.Fprintf(&w.transcript, "  "+format+"\n", args...)
}

func (w *world) perform(a action) event {
	switch a := a.(type) {
	case adoptTopics:
		var names []string
		for _, topic := range a.topics {
			if topic.ID.IsZero() {
				topic.ID = w.newID()
			}
			w.note("give %s id %d", topic.Name, topic.ID[0])
			w.topics[topic.Name], names = topic, append(names, topic.Name)
		}
		return w.readTopics(names...)
	case readStates:
		w.note("read %v", a.partitions)
		return w.read(a.partitions)
	case readPolicies:
		w.note("read policy of %v", a.topics)
		policies := map[string]policy{}
		for _, topic := range a.topics {
			policies[topic] = w.policies[topic]
		}
		return policiesRead{policies}
	case writeStates:
		return statesWritten{a.writes, w.write(a.writes)}
	case writeAssignments:
		return w.assign(a.topics)
	case strike:
		w.note("strike %v", slices.SortedFunc(maps.Keys(a.done), zkclient.TopicPartition.Compare))
		maps.DeleteFunc(w.listed, func(p zkclient.TopicPartition, target []int32) bool { return slices.Equal(a.done[p], target) })
	case scheduleRebalance:
		w.note("schedule a rebalance")
	case scheduleTick:
		w.tickScheduled = true
	case respond:
		w.response = a
		w.note("respond %v", protocol.CodeOf(a.err))
		for _, p := range slices.SortedFunc(maps.Keys(a.outcomes), zkclient.TopicPartition.Compare) {
			w.note("  %v %v", p, protocol.CodeOf(a.outcomes[p]))
		}
	case connect:
		w.note("connect %d", a.broker.ID)
	case disconnect:
		w.note("disconnect %d", a.brokerID)
	case send:
		w.deliver(a)
	case warn:
		w.note("warn %v: %s", a.partition, a.message)
	}
	return nil
}

func (w *world) read(partitions []zkclient.TopicPartition) statesRead {
	read := statesRead{asked: partitions, begun: w.begun}
	read.states.Found, read.states.Unreadable = map[zkclient.TopicPartition]zkclient.PartitionState{}, map[zkclient.TopicPartition]error{}
	for _, p := range partitions {
		if state, found := w.states[p]; w.unreadable[p] {
			read.states.Unreadable[p] = errors.New("malformed")
		} else if found {
			read.states.Found[p] = state
		}
	}
	return read
}

// write is all or nothing, like one multi.
func (w *world) write(writes []zkclient.StateWrite) zkclient.StateResults {
	for _, write := range writes {
		if p := write.Partition; w.unwritable[p] {
			w.note("write refused at %v", p)
			return zkclient.StateResults{Refused: map[zkclient.TopicPartition]error{p: errors.New("denied")}}
		} else if write.State.Version != w.stateOf(p).Version {
			w.note("write conflicts at %v", p)
			return zkclient.StateResults{}
		}
	}
	written := map[zkclient.TopicPartition]zkclient.PartitionState{}
	for _, write := range writes {
		write.State.ControllerEpoch = w.controllerEpoch
		w.onWrite(write.Partition, w.stateOf(write.Partition), write.State)
		written[write.Partition] = w.putState(write.Partition, write.State)
		w.note("write %v %s", write.Partition, showState(write.State))
	}
	if w.loseNextReply {
		w.loseNextReply = false
		return zkclient.StateResults{}
	}
	return zkclient.StateResults{Written: written}
}

func (w *world) assign(topics map[string]zkclient.TopicAssignments) assignmentsWritten {
	written := assignmentsWritten{asked: topics, refused: map[string]error{}}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		if w.unwritable[zkclient.TopicPartition{Topic: name, Partition: -1}] {
			w.note("write refused at %s", name)
			written.refused[name] = errors.New("denied")
			continue
		}
		topic := w.topics[name]
		topic.Replicas = slices.Clone(topic.Replicas)
		for _, index := range slices.Sorted(maps.Keys(topics[name].Partitions)) {
			a := topics[name].Partitions[index]
			topic.Replicas[index], topic.Adding[index], topic.Removing[index] = a.Replicas, a.Adding, a.Removing
			w.note("assign %s-%d %v%s%s", name, index, a.Replicas, showIfAny("adding", a.Adding), showIfAny("removing", a.Removing))
		}
		w.topics[name] = topic
	}
	return written
}

func showState(state zkclient.PartitionState) string {
	return fmt.Sprintf("leader=%d epoch=%d isr=%v%s", state.Leader, state.LeaderEpoch, state.ISR, showIfAny("eligible", state.Eligible))
}

func showIfAny(name string, ids []int32) string {
	if len(ids) == 0 {
		return ""
	}
	return fmt.Sprintf(" %s=%v", name, ids)
}
