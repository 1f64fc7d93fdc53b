package storage

import (
	"testing"
	"time"

	"gregor/conf"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func limited(limits conf.Limits) func(*Options) { return func(o *Options) { o.Limits = limits } }

func batchFrom(producerID int64, sequence int32) []byte {
	return producerBatchAt(record.Header{ProducerID: producerID, BaseSequence: sequence}, 0, 0)
}

// flood offers a log that many new producers in one write, and returns how many it took.
func flood(l *Log, first int64, count int) (taken int) {
	appends := make([]*Append, count)
	for i := range appends {
		appends[i] = &Append{Batches: batchFrom(first+int64(i), 0)}
	}
	l.AppendAsLeader(0, appends)
	for _, a := range appends {
		if a.Err == nil {
			taken++
		}
	}
	return taken
}

func TestFullPartitionRefusesNewProducersAndForgetsNone(t *testing.T) {
	s := openStore(t, vfs.NewMem(), topicConfig(t), limited(conf.Limits{ProducersPerPartition: 3}))
	l := s.log(orders)
	if taken := flood(l, 0, 10); taken != 3 || !s.hasLogged("max.producer.ids.per.partition=3") {
		t.Fatalf("%d producers were taken on", taken)
	}
	wantCode(t, appendBatch(l, batchFrom(3, 0)).Err, protocol.PolicyViolation)
	wantStoredAt(t, appendBatch(l, batchFrom(0, 0)), 0)
	wantStoredAt(t, appendBatch(l, batchFrom(0, 1)), 3)
	wantStoredAt(t, appendBatch(l, batchAt(4, 0)), 4)
	wantStoredAt(t, appendBatch(l, record.BuildMarker(50, 0, record.Marker{}, 0)), 5)

	l.expireProducers(time.Now().Add(time.Hour))
	wantStoredAt(t, appendBatch(l, batchFrom(3, 0)), 6)
}

func TestFloodOfProducersLeavesRoomInOtherPartitions(t *testing.T) {
	s := openStore(t, vfs.NewMem(), topicConfig(t), limited(conf.Limits{ProducersPerBroker: 100}))
	for i, want := range []int{50, 25, 13} {
		if taken := flood(s.log(protocol.TopicPartition{Topic: "orders", Partition: int32(i)}), 0, 200); taken != want {
			t.Fatalf("partition %d took %d producers, want %d", i, taken, want)
		}
	}
	_, err := s.Truncate(s.log(orders), 10)
	must(t, err)
	if total := s.producers.Load(); total != 10+25+13 {
		t.Errorf("%d producers are counted after a truncation", total)
	}
}

func TestFollowersAndRecoveryTakeProducersPastTheLimit(t *testing.T) {
	disk, limits := vfs.NewMem(), limited(conf.Limits{ProducersPerPartition: 1, ProducersPerBroker: 2})
	l := openStore(t, disk, topicConfig(t), limits).log(orders)
	for id := range int64(5) {
		batch := batchFrom(id, 0)
		record.Stamp(batch, id, 0)
		must(t, l.AppendAsFollower(0, batch))
	}
	recovered := openStore(t, disk.AfterKill(), topicConfig(t), limits)
	wantStoredAt(t, appendBatch(recovered.log(orders), batchFrom(4, 0)), 4)
	if total := recovered.producers.Load(); total != 5 {
		t.Errorf("%d producers are counted", total)
	}
}
