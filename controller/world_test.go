package controller

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gregor/zkclient"
)

// world stands in for ZooKeeper, the runner and the brokers around a machine, and
// keeps a transcript.
type world struct {
	zxid    int64
	brokers map[int32]zkclient.Broker
	topics  map[string]zkclient.Topic
	states  map[zkclient.TopicPartition]zkclient.PartitionState
	unclean map[string]bool

	unreadable, unwritable map[zkclient.TopicPartition]bool
	loseNextReply          bool

	machine         *machine
	controllerEpoch int32
	views           map[int32]*view // of the brokers that the machine is connected to
	onWrite         func(p zkclient.TopicPartition, before, after zkclient.PartitionState)
	transcript      strings.Builder
}

// view is what one life of a broker has been told.
type view struct {
	epoch              int64
	replicas, metadata map[zkclient.TopicPartition]partitionInfo
	live               []zkclient.Broker
}

func newWorld() *world {
	return &world{
		brokers: map[int32]zkclient.Broker{}, topics: map[string]zkclient.Topic{}, unclean: map[string]bool{},
		states:     map[zkclient.TopicPartition]zkclient.PartitionState{},
		unreadable: map[zkclient.TopicPartition]bool{}, unwritable: map[zkclient.TopicPartition]bool{},
		onWrite: func(zkclient.TopicPartition, zkclient.PartitionState, zkclient.PartitionState) {},
	}
}

func (w *world) tick() int64 {
	w.zxid++
	return w.zxid
}

func (w *world) register(id int32) { w.brokers[id] = zkclient.Broker{ID: id, Epoch: w.tick()} }

func (w *world) liveBrokers() []zkclient.Broker {
	return slices.SortedFunc(maps.Values(w.brokers), func(a, b zkclient.Broker) int { return int(a.ID - b.ID) })
}

func (w *world) newID() zkclient.UUID { return zkclient.UUID{byte(w.tick()), 1} }

func (w *world) putTopic(name string, replicas [][]int32, withID bool) {
	topic, exists := w.topics[name]
	if !exists {
		topic = zkclient.Topic{Name: name, CreatedAt: w.tick(), ID: w.newID()}
	}
	if topic.Replicas = replicas; !withID {
		topic.ID = zkclient.UUID{}
	}
	w.topics[name] = topic
}

func (w *world) stateOf(p zkclient.TopicPartition) zkclient.PartitionState {
	if state, found := w.states[p]; found {
		return state
	}
	return neverLed
}

func (w *world) putState(p zkclient.TopicPartition, state zkclient.PartitionState) zkclient.PartitionState {
	state.Version, state.WrittenAt = w.stateOf(p).Version+1, w.tick()
	w.states[p] = state
	return state
}

func (w *world) elect() error {
	w.machine, w.views = newMachine(), map[int32]*view{}
	w.controllerEpoch++
	return w.tell(tookOver{w.liveBrokers(), w.readTopics(slices.Sorted(maps.Keys(w.topics))...).topics})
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

func (w *world) tell(e event) error {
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
		policies := map[string]bool{}
		for _, topic := range a.topics {
			policies[topic] = w.unclean[topic]
		}
		return policiesRead{policies}
	case writeStates:
		return statesWritten{a.writes, w.write(a.writes)}
	case connect:
		w.views[a.broker.ID] = &view{
			epoch: a.broker.Epoch, replicas: map[zkclient.TopicPartition]partitionInfo{}, metadata: map[zkclient.TopicPartition]partitionInfo{},
		}
		w.note("connect %d", a.broker.ID)
	case disconnect:
		delete(w.views, a.brokerID)
		w.note("disconnect %d", a.brokerID)
	case send:
		w.deliver(a)
	case warn:
		w.note("warn %v: %s", a.partition, a.message)
	}
	return nil
}

func (w *world) read(partitions []zkclient.TopicPartition) statesRead {
	read := statesRead{asked: partitions}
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

func showState(state zkclient.PartitionState) string {
	return fmt.Sprintf("leader=%d epoch=%d isr=%v", state.Leader, state.LeaderEpoch, state.ISR)
}

func (w *world) deliver(s send) {
	view := w.views[s.brokerID]
	view.live = s.live
	for _, info := range s.replicas {
		view.replicas[info.TopicPartition] = info
		suffix := ""
		if info.isNew {
			suffix = " new"
		}
		w.note("to %d: LeaderAndIsr %v id=%d %s%s", s.brokerID, info.TopicPartition, info.topicID[0], showState(info.PartitionState), suffix)
	}
	var ids []int32
	for _, broker := range s.live {
		ids = append(ids, broker.ID)
	}
	line := fmt.Sprintf("to %d: UpdateMetadata live=%v", s.brokerID, ids)
	for _, info := range s.metadata {
		view.metadata[info.TopicPartition] = info
		line += fmt.Sprintf(", %v leader=%d", info.TopicPartition, info.Leader)
		if len(info.offline) > 0 {
			line += fmt.Sprintf(" offline=%v", info.offline)
		}
	}
	w.note("%s", line)
}
