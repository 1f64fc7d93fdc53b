package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// The newest that every contender serves.
	joinVersion = 2
	syncVersion = 1
	// sessionTimeout spares the members their heartbeats.
	sessionTimeout = 2 * time.Minute
)

// A rebalanceLoad takes one group through rebalance after rebalance. Its members join again
// unprompted, so no heartbeat interval is in the time.
type rebalanceLoad struct {
	members int
}

func (rebalanceLoad) diskBytes(s shape) int64 { return min(coordinatorBytes, s.maxBytes) }

func (l rebalanceLoad) run(ctx context.Context, t topic, s shape, timed stopwatch) error {
	coordinator, err := awaitGroup(ctx, t.addr, t.name)
	if err != nil {
		return err
	}
	g := &group{name: t.name, ids: make([]string, l.members)}
	defer func() { g.members.close() }()
	for i := range l.members {
		if err := g.members.add(ctx, coordinator, nil); err != nil {
			return err
		}
		if err := g.members[i].conn.SetDeadline(time.Now().Add(s.duration + patience)); err != nil {
			return err
		}
	}
	defer context.AfterFunc(ctx, g.members.close)()
	if err := g.form(ctx, coordinator); err != nil {
		return fmt.Errorf("forming the group: %w", err)
	}
	return timed(func() (done tally, err error) {
		for end := time.Now().Add(s.duration); err == nil && (done.records == 0 || time.Now().Before(end)); done.records++ {
			err = g.rebalance()
		}
		return done, err
	})
}

// A group is consumers of the topic with its name, each on its own connection. One goroutine speaks for all.
type group struct {
	name       string
	members    client
	ids        []string
	generation int32
}

// form lets the first member in alone. The next generation waits for it, and it waits for all the others.
func (g *group) form(ctx context.Context, coordinator string) error {
	if err := g.join(0, 1); err != nil {
		return err
	}
	first, err := g.joined(0)
	if err != nil {
		return err
	}
	g.generation = first.Generation
	if err := g.join(1, len(g.members)); err != nil {
		return err
	}
	err = await(ctx, func(ctx context.Context) error {
		response, err := ask[*kmsg.DescribeGroupsResponse](ctx, coordinator, &kmsg.DescribeGroupsRequest{Groups: []string{g.name}})
		if err == nil && (len(response.Groups) != 1 || len(response.Groups[0].Members) != len(g.members)) {
			err = fmt.Errorf("the coordinator does not know of %d members", len(g.members))
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := g.join(0, 1); err != nil {
		return err
	}
	return g.sync()
}

func (g *group) rebalance() error {
	if err := g.join(0, len(g.members)); err != nil {
		return err
	}
	return g.sync()
}

// join asks for the next generation. The subscriptions are new each time, or a follower would be given the old one.
func (g *group) join(from, to int) error {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{g.name}, UserData: binary.BigEndian.AppendUint32(nil, uint32(g.generation))}
	request := kmsg.JoinGroupRequest{
		Version: joinVersion, Group: g.name, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(sessionTimeout.Milliseconds()), RebalanceTimeoutMillis: int32(sessionTimeout.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
	for i := from; i < to; i++ {
		request.MemberID = g.ids[i]
		if err := g.members[i].send(encode(&request)); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) joined(i int) (*kmsg.JoinGroupResponse, error) {
	response := &kmsg.JoinGroupResponse{Version: joinVersion}
	if err := g.members[i].receiveInto(response); err != nil {
		return nil, fmt.Errorf("join: %w", err)
	}
	g.ids[i] = response.MemberID
	return response, refusal("join", response.ErrorCode)
}

// sync takes the answers to the joins, and fails unless every member then gets what the leader gave it.
func (g *group) sync() error {
	g.generation++
	assigned := make(map[string][]byte, len(g.members))
	for i, member := range g.members {
		joined, err := g.joined(i)
		if err != nil {
			return err
		}
		if joined.Generation != g.generation {
			return fmt.Errorf("member %d joined generation %d in place of %d", i, joined.Generation, g.generation)
		}
		request := kmsg.SyncGroupRequest{Version: syncVersion, Group: g.name, Generation: g.generation, MemberID: joined.MemberID}
		for place, m := range joined.Members { // only the leader is told of them
			assigned[m.MemberID] = g.assignment(place)
			request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: assigned[m.MemberID]})
		}
		if err := member.send(encode(&request)); err != nil {
			return err
		}
	}
	if len(assigned) != len(g.members) {
		return fmt.Errorf("the leader was told of %d members in place of %d", len(assigned), len(g.members))
	}
	for i, member := range g.members {
		synced := kmsg.SyncGroupResponse{Version: syncVersion}
		if err := member.receiveInto(&synced); err != nil {
			return fmt.Errorf("sync: %w", err)
		}
		if err := refusal("sync", synced.ErrorCode); err != nil {
			return err
		}
		if want, ok := assigned[g.ids[i]]; !ok || !bytes.Equal(synced.MemberAssignment, want) {
			return fmt.Errorf("member %d did not get what the leader assigned to it", i)
		}
	}
	return nil
}

// assignment is one partition, and another in each generation.
func (g *group) assignment(place int) []byte {
	partition := (int32(place) + g.generation) % int32(len(g.members))
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: g.name, Partitions: []int32{partition}}}}
	return assignment.AppendTo(nil)
}
