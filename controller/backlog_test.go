package controller

import (
	"fmt"
	"testing"

	"gregor/protocol"
	"gregor/zkclient"
)

func incarnation(id byte) partitionID {
	return partitionID{zkclient.TopicPartition{Topic: "a"}, zkclient.UUID{id}}
}

func role(id byte, leader, epoch int32, isNew bool) []partitionInfo {
	return []partitionInfo{{partitionID: incarnation(id), PartitionState: zkclient.PartitionState{Leader: leader, LeaderEpoch: epoch}, isNew: isNew}}
}

// merged returns the requests that a broker gets if it was too slow for any of the updates.
func merged(updates ...send) (lines []string) {
	b := newBacklog()
	for _, update := range updates {
		b.add(update)
	}
	for _, topic := range b.stopReplica(requestHeader{}).Topics {
		p := topic.PartitionStates[0]
		lines = append(lines, fmt.Sprintf("stop id=%d epoch=%d delete=%t", protocol.StoppedTopicID(&topic)[0], p.LeaderEpoch, p.Delete))
	}
	for _, topic := range b.leaderAndISR(requestHeader{}, "").TopicStates {
		p := topic.PartitionStates[0]
		lines = append(lines, fmt.Sprintf("role id=%d epoch=%d new=%t", topic.TopicID[0], p.LeaderEpoch, p.IsNew))
	}
	for _, topic := range b.updateMetadata(requestHeader{}).TopicStates {
		lines = append(lines, fmt.Sprintf("metadata id=%d leader=%d", topic.TopicID[0], topic.PartitionStates[0].Leader))
	}
	return lines
}

func TestReplicaThatIsRemovedAndAddedAgainIsStoppedFirst(t *testing.T) {
	equal(t, merged(send{stops: []stop{{incarnation(1), 4, true}}}, send{replicas: role(1, 2, 5, true)}, send{replicas: role(1, 2, 6, false)}),
		[]string{"stop id=1 epoch=4 delete=true", "role id=1 epoch=6 new=true"})
}

func TestReplicaThatIsAddedAndRemovedAgainGetsNoRole(t *testing.T) {
	equal(t, merged(send{replicas: role(1, 2, 5, true)}, send{stops: []stop{{incarnation(1), 6, true}}}), []string{"stop id=1 epoch=6 delete=true"})
}

func TestDeletedTopicGoesBeforeAnotherOfItsName(t *testing.T) {
	equal(t, merged(
		send{replicas: role(2, 1, 9, false), metadata: role(2, 1, 9, false)},
		send{stops: []stop{{incarnation(2), protocol.Deleted, true}}, metadata: role(2, protocol.Deleted, 0, false)},
		send{replicas: role(1, 3, 0, true), metadata: role(1, 3, 0, false)},
	), []string{"stop id=2 epoch=-2 delete=true", "role id=1 epoch=0 new=true", "metadata id=2 leader=-2", "metadata id=1 leader=3"})
}

func TestLeaderIsToldWhoIsEligible(t *testing.T) {
	b, replicas := newBacklog(), role(1, 1, 0, false)
	replicas[0].Eligible = []int32{3, 2}
	b.add(send{replicas: replicas})
	equal(t, protocol.Eligible(&b.leaderAndISR(requestHeader{}, "").TopicStates[0].PartitionStates[0]), []int32{3, 2})
}
