package zkclient_test

import (
	"testing"

	"gregor/zkclient"
)

func assignmentsHaveKafkasShape(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	term, id := z.elect(session), zkclient.NewUUID()
	z.put("/brokers/topics/a", `{"version":3,"topic_id":"`+id.String()+`","partitions":{"0":[1,2]}}`)
	write := func(id zkclient.UUID, a zkclient.Assignment) error {
		refused, err := term.WriteAssignments(z.ctx, map[string]zkclient.TopicAssignments{"a": {ID: id, Partitions: map[int32]zkclient.Assignment{0: a}}})
		check(t, err)
		return refused["a"]
	}

	// A partition that is added meanwhile is kept.
	wire.beforeWrite.Store(new(func() {
		z.put("/brokers/topics/a", `{"version":3,"topic_id":"`+id.String()+`","partitions":{"0":[1,2],"1":[2]}}`)
	}))
	moving := zkclient.Assignment{Replicas: []int32{1, 2}}.Toward([]int32{3, 2})
	check(t, write(id, moving))
	z.expect("/brokers/topics/a", `{"version":3,"topic_id":"`+id.String()+`","partitions":{"0":[3,2,1],"1":[2]},
		"adding_replicas":{"0":[3]},"removing_replicas":{"0":[1]}}`)
	topic, err := session.Topic(z.ctx, "a")
	check(t, err)
	equal(t, topic.Assignment(0), moving)

	failsWith(t, write(zkclient.NewUUID(), moving), zkclient.ErrChanged)
	check(t, write(id, zkclient.Assignment{Replicas: moving.Target()}))
	z.expect("/brokers/topics/a", `{"version":3,"topic_id":"`+id.String()+`","partitions":{"0":[3,2],"1":[2]},"adding_replicas":{},"removing_replicas":{}}`)
}

func reassignmentsAreStruckOneByOne(t *testing.T, z *tree) {
	const path, second = "/admin/reassign_partitions", `{"topic":"a","partition":1,"replicas":[1,2],"log_dirs":["any","any"]}`
	session := z.connect()
	term, w := z.elect(session), z.watcher(session)
	z.put(path, `{"version":1,"partitions":[{"topic":"a","partition":0,"replicas":[0,1]},`+second+`]}`)
	targets, err := w.Reassignments(z.ctx)
	check(t, err)
	equal(t, targets, zkclient.Targets{{Topic: "a"}: {0, 1}, {Topic: "a", Partition: 1}: {1, 2}})

	// An entry with another target is a newer request.
	check(t, term.StrikeReassignments(z.ctx, zkclient.Targets{{Topic: "a"}: {0, 1}, {Topic: "a", Partition: 1}: {9}}))
	z.expect(path, `{"version":1,"partitions":[`+second+`]}`)
	check(t, term.StrikeReassignments(z.ctx, targets))
	equal(t, z.exists(path), false)
}
