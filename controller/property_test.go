package controller

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gregor/zkclient"
)

// TestRandomHistories lets brokers, leaders and controllers do as they please, and
// checks every write and what the brokers end up believing.
func TestRandomHistories(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{world: newWorld(), t: t, ledBy: map[leadership]int64{}}
		h.onWrite = h.checkWrite
		h.must(h.elect())
		ids, names := rapid.Int32Range(1, 4), rapid.SampledFrom([]string{"a", "b"})
		churn := func(t *rapid.T) {
			for _, id := range rapid.SliceOfN(ids, 0, 3).Draw(t, "brokers") {
				if delete(h.brokers, id); rapid.Bool().Draw(t, "up") {
					h.register(id)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"brokers change": func(t *rapid.T) {
				churn(t)
				h.must(h.tell(brokersChanged{h.liveBrokers()}))
			},
			"controller fails over": func(t *rapid.T) {
				churn(t)
				h.must(h.elect())
			},
			"topic grows": func(t *rapid.T) {
				name := names.Draw(t, "topic")
				replicas := rapid.SliceOfNDistinct(ids, 1, 3, rapid.ID).Draw(t, "replicas")
				h.putTopic(name, append(slices.Clone(h.topics[name].Replicas), replicas), rapid.Bool().Draw(t, "with id"))
				h.must(h.tell(h.readTopics(name)))
			},
			"policy changes": func(t *rapid.T) {
				h.unclean["b"] = rapid.Bool().Draw(t, "unclean")
				h.must(h.tell(configsChanged{}))
			},
			"reply is lost": func(*rapid.T) { h.loseNextReply = true },
			"leaders change their ISR": func(t *rapid.T) {
				for _, p := range slices.SortedFunc(maps.Keys(h.states), compareNames) {
					if state := h.states[p]; state.Leader != zkclient.NoLeader {
						state.ISR = filter(h.topics[p.Topic].Replicas[p.Partition], func(id int32) bool {
							return id == state.Leader || h.isLive(id) && rapid.Bool().Draw(t, "in sync")
						})
						h.putState(p, state)
					}
				}
			},
			"": func(*rapid.T) { h.checkBeliefs() },
		})
	})
}

type leadership struct {
	partition zkclient.TopicPartition
	epoch     int32
}

type history struct {
	*world
	t     *rapid.T
	ledBy map[leadership]int64 // the epoch of the broker that was told to lead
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

func (h *history) checkWrite(p zkclient.TopicPartition, before, after zkclient.PartitionState) {
	h.require(after.LeaderEpoch == before.LeaderEpoch+1, "each write starts the next epoch", p)
	h.require(len(after.ISR) > 0, "the ISR is never empty", p)
	h.require(after.Leader == zkclient.NoLeader || h.isLive(after.Leader) && slices.Contains(after.ISR, after.Leader), "a leader is live and in sync", p)
	if grew := len(filter(after.ISR, func(id int32) bool { return !slices.Contains(before.ISR, id) })) > 0; grew && before.Version != zkclient.NoVersion {
		h.require(h.unclean[p.Topic] && !slices.ContainsFunc(before.ISR, h.isLive), "an unclean election is allowed and the last resort", p)
	}
}

func (h *history) checkBeliefs() {
	for name, topic := range h.topics {
		for index, replicas := range topic.Replicas {
			p := zkclient.TopicPartition{Topic: name, Partition: int32(index)}
			state, electable := h.stateOf(p), replicas
			if state.Version != zkclient.NoVersion && !h.unclean[name] {
				electable = state.ISR
			}
			h.require(h.isLive(state.Leader) == slices.ContainsFunc(electable, h.isLive), "there is a leader if there can be", p)
			if term := (leadership{p, state.LeaderEpoch}); h.isLive(state.Leader) {
				life := h.brokers[state.Leader].Epoch
				h.require(h.ledBy[term] == 0 || h.ledBy[term] == life, "an epoch is led by one life of one broker", p)
				h.ledBy[term] = life
			}
			agrees := func(info partitionInfo) bool {
				return info.Leader == state.Leader && info.LeaderEpoch == state.LeaderEpoch && info.topicID == topic.ID && !info.topicID.IsZero()
			}
			for id, broker := range h.brokers {
				view := h.views[id]
				h.require(view.epoch == broker.Epoch && reflect.DeepEqual(view.live, h.liveBrokers()), "each broker knows who is live", p)
				h.require(agrees(view.metadata[p]), "each broker knows the leader", p)
				h.require(slices.Equal(view.metadata[p].offline, filter(replicas, func(id int32) bool { return !h.isLive(id) })), "each broker knows what is offline", p)
				h.require(agrees(view.replicas[p]) == slices.Contains(replicas, id), "replicas, and only they, know their role", p)
			}
		}
	}
}
