package controller

import (
	"fmt"
	"maps"
	"slices"

	"gregor/protocol"
	"gregor/zkclient"
)

var conditionNames = []string{protocol.LogIntact: "intact", protocol.LogUnclean: "unclean", protocol.LogLost: "lost"}

// host is a broker of the world. Its disk outlasts its lives.
type host struct {
	logs         map[partitionID]*replicaLog
	failed, slow bool
	life
}

// life is what a broker has been told since it registered.
type life struct {
	roles    map[partitionID]partitionInfo
	metadata map[partitionID]partitionInfo // nil until this controller has spoken
	live     []zkclient.Broker
	replies  []reply
}

// replicaLog holds the leader epoch of each record, which with its offset identifies it.
type replicaLog struct {
	condition protocol.LogCondition
	epochs    []int32
}

func (w *world) host(id int32) *host {
	if w.hosts[id] == nil {
		w.hosts[id] = &host{logs: map[partitionID]*replicaLog{}}
	}
	return w.hosts[id]
}

func (h *host) log(p partitionID) *replicaLog {
	if h.logs[p] == nil {
		h.logs[p] = &replicaLog{}
	}
	return h.logs[p]
}

func (l *replicaLog) report() *protocol.LogReport {
	report := protocol.LogReport{Condition: l.condition, LastEpoch: -1, End: int64(len(l.epochs))}
	if report.End > 0 {
		report.LastEpoch = l.epochs[report.End-1]
	}
	return &report
}

func (w *world) deliver(s send) {
	h := w.host(s.brokerID)
	for _, stop := range s.stops {
		w.note("to %d: StopReplica %v id=%d epoch=%d delete=%t", s.brokerID, stop.TopicPartition, stop.topicID[0], stop.leaderEpoch, stop.deleteLog)
		if delete(h.roles, stop.partitionID); stop.deleteLog {
			w.onDelete(s.brokerID, stop.partitionID)
			delete(h.logs, stop.partitionID)
		}
	}
	for _, info := range s.replicas {
		suffix := ""
		if info.isNew {
			suffix = " new"
		}
		w.note("to %d: LeaderAndIsr %v id=%d %s%s", s.brokerID, info.TopicPartition, info.topicID[0], showState(info.PartitionState), suffix)
		r := reply{partitionID: info.partitionID, brokerID: s.brokerID, brokerEpoch: w.brokers[s.brokerID].Epoch, leaderEpoch: info.LeaderEpoch, offline: h.failed}
		if role, told := h.roles[info.partitionID]; told && role.LeaderEpoch > info.LeaderEpoch {
			r.ahead = true
			h.replies = append(h.replies, r)
			continue
		}
		if log := h.log(info.partitionID); !h.failed && info.Leader == zkclient.NoLeader {
			r.report = log.report()
		} else if !h.failed {
			log.condition = protocol.LogIntact
		}
		h.roles[info.partitionID], h.replies = info, append(h.replies, r)
	}

	var ids []int32
	for _, broker := range s.live {
		ids = append(ids, broker.ID)
	}
	line := fmt.Sprintf("to %d: UpdateMetadata live=%v", s.brokerID, ids)
	first := h.metadata == nil
	if h.live = s.live; first {
		h.metadata = map[partitionID]partitionInfo{}
	}
	for _, info := range s.metadata {
		if h.metadata[info.partitionID] = info; info.Leader == protocol.Deleted {
			delete(h.metadata, info.partitionID)
		}
		line += fmt.Sprintf(", %v leader=%d%s", info.TopicPartition, info.Leader, showIfAny("offline", info.offline))
	}
	w.note("%s", line)
	for p := range h.logs {
		if first && !slices.Contains(h.metadata[p].Replicas, s.brokerID) {
			w.onDelete(s.brokerID, p)
			delete(h.logs, p)
			delete(h.roles, p)
		}
	}
}

// nextReplies returns those of the first broker that has any and is not slow, or nil.
func (w *world) nextReplies() event {
	for _, id := range slices.Sorted(maps.Keys(w.hosts)) {
		h := w.hosts[id]
		if h.slow || len(h.replies) == 0 {
			continue
		}
		replies := h.replies
		h.replies = nil
		for _, r := range replies {
			switch {
			case r.ahead:
				w.note("from %d: %v is past epoch %d", id, r.TopicPartition, r.leaderEpoch)
			case r.offline:
				w.note("from %d: %v is offline", id, r.TopicPartition)
			case r.report != nil:
				w.note("from %d: %v is %s, epoch=%d end=%d", id, r.TopicPartition, conditionNames[r.report.Condition], r.report.LastEpoch, r.report.End)
			}
		}
		return brokersReplied{replies}
	}
	return nil
}

// proposal is a leader's write of its ISR, which may be long on its way.
type proposal struct {
	partitionID
	leaderEpoch int32
	isr         []int32
	joining     map[int32]int64
}

func (w *world) propose(p zkclient.TopicPartition, leaderEpoch int32, isr []int32) proposal {
	joining := map[int32]int64{}
	for _, id := range filter(isr, notIn(w.stateOf(p).ISR)) {
		joining[id] = w.brokers[id].Epoch
	}
	return proposal{w.idOf(p), leaderEpoch, isr, joining}
}

// land reports whether the proposal still held.
func (w *world) land(p proposal) bool {
	state := w.stateOf(p.TopicPartition)
	if state.LeaderEpoch != p.leaderEpoch || w.idOf(p.TopicPartition) != p.partitionID {
		return false
	}
	state.Eligible = filter(slices.Concat(state.Eligible, state.ISR), notIn(p.isr))
	if len(p.isr) >= w.policies[p.Topic].minISR {
		state.Eligible = nil
	}
	epochs := map[int32]int64{}
	for _, id := range p.isr {
		if epochs[id] = state.BrokerEpochs[id]; p.joining[id] != 0 {
			epochs[id] = p.joining[id]
		}
	}
	state.ISR, state.BrokerEpochs = p.isr, epochs
	w.putState(p.TopicPartition, state)
	return true
}
