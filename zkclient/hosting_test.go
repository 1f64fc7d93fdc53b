package zkclient_test

import (
	"testing"

	"gregor/zkclient"
)

// ledTopic creates a topic of one partition, which broker 1 leads alone under epoch 0.
func (z *tree) ledTopic(session *zkclient.Session, term *zkclient.Term, name string) zkclient.Topic {
	z.t.Helper()
	topic := zkclient.Topic{Name: name, ID: zkclient.NewUUID(), Replicas: [][]int32{{1, 2}}}
	check(z.t, session.CreateTopic(z.ctx, topic, nil))
	_, err := term.WriteStates(z.ctx, []zkclient.StateWrite{{
		Partition: zkclient.TopicPartition{Topic: name}, TopicID: topic.ID,
		State: zkclient.PartitionState{Leader: 1, ISR: []int32{1}, BrokerEpochs: map[int32]int64{1: 10}, Version: zkclient.NoVersion},
	}})
	check(z.t, err)
	return topic
}

func (z *tree) watcher(session *zkclient.Session) *zkclient.Watcher {
	w := session.NewWatcher()
	z.t.Cleanup(w.Close)
	return w
}

func admitSecond(topic zkclient.Topic) zkclient.ISRChange {
	return zkclient.ISRChange{
		Partition: zkclient.TopicPartition{Topic: topic.Name}, TopicID: topic.ID, Leader: 1, ISR: []int32{1, 2}, Joining: map[int32]int64{2: 20},
	}
}

func isrChangeLandsWithItsNotice(t *testing.T, z *tree) {
	session := z.connect()
	term, w := z.elect(session), z.watcher(session)
	change := admitSecond(z.ledTopic(session, term, "a"))
	_, err := w.ISRNotices(z.ctx)
	check(t, err)

	written, err := session.ChangeISRs(z.ctx, []zkclient.ISRChange{change})
	check(t, err)
	equal(t, written[change.Partition].Version, 1)
	z.expect("/brokers/topics/a/partitions/0/state",
		`{"controller_epoch":1,"leader":1,"version":1,"leader_epoch":0,"isr":[1,2],"gregor_broker_epochs":{"1":10,"2":20}}`)
	await(z, "the notice", w.Changed())
	equal(t, w.Take().ISRNotices, true)

	z.put("/isr_change_notification/isr_change_9", "nonsense")
	notices, err := w.ISRNotices(z.ctx)
	check(t, err)
	equal(t, notices.About, []zkclient.TopicPartition{change.Partition})
	check(t, notices.Dismiss(z.ctx, term))
	z.remove("/isr_change_notification") // which only an empty znode allows
}

func isrChangeOfAnEarlierEpochOrTopicIsSuperseded(t *testing.T, z *tree) {
	session := z.connect()
	term := z.elect(session)
	stale, recreated := admitSecond(z.ledTopic(session, term, "a")), admitSecond(z.ledTopic(session, term, "b"))
	recreated.TopicID = zkclient.NewUUID()

	// The controller gets in between the leader's read and its write.
	leader, wire := z.connectByWire()
	wire.beforeWrite.Store(new(func() { z.put("/brokers/topics/a/partitions/0/state", `{"leader":1,"leader_epoch":1,"isr":[1]}`) }))
	written, err := leader.ChangeISRs(z.ctx, []zkclient.ISRChange{stale, recreated})
	check(t, err)
	equal(t, len(written), 0)
	notices, err := z.watcher(session).ISRNotices(z.ctx)
	check(t, err)
	equal(t, notices.About, []zkclient.TopicPartition{stale.Partition, recreated.Partition})
}

func logDirEventReachesTheController(t *testing.T, z *tree) {
	session := z.connect()
	check(t, session.ReportLogDirEvent(z.ctx, 7))
	z.expect("/log_dir_event_notification/log_dir_event_0000000000", `{"version":1,"broker":7,"event":1}`)
	notices, err := z.watcher(session).LogDirNotices(z.ctx)
	check(t, err)
	equal(t, notices.About, []int32{7})
}
