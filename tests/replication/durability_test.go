package replication

import (
	"fmt"
	"testing"

	"gregor/tests/internal/probe"
)

func TestAcksAllWaitsForTheDiskOfEveryReplica(t *testing.T) {
	k, a, b, c := start(t, nil)
	for _, slow := range []int32{a, b, c} {
		p := k.create(nil, a, b, c)
		p.commit(a, "before")
		disk := p.holdSyncs(slow)
		idempotent := probe.NewBatch(probe.Uncompressed, probe.Values("retried"))
		idempotent.ProducerID, idempotent.ProducerEpoch, idempotent.FirstSequence = 7, 0, 0
		p.expectNoAck(a, probe.Seal(idempotent))
		for _, id := range []int32{a, b, c} {
			p.awaitStored(id, "before", "retried")
		}
		p.expectNoAck(a, probe.Seal(idempotent))
		p.append(a, "acks=1")
		p.expectVisible(a, "before")

		disk.open()
		answer := p.produce(a, probe.AcksAll, probe.Seal(idempotent)).answer()
		probe.Code(t, "the retry", answer.ErrorCode, nil)
		probe.Equal(t, "its offset", answer.BaseOffset, 1)
		p.expectSettled("before", "retried", "acks=1")
	}
}

func TestFollowerEntersTheISROnlyOnceItHasSynced(t *testing.T) {
	k, a, b, _ := start(t, nil)
	p := k.create(nil, a, b)
	p.commit(a, "before")
	p.exclude(b)
	p.commit(a, "missed")
	disk := p.holdSyncs(b)
	k.Heal()
	p.awaitStored(b, "before", "missed")
	// b gets this by a fetch which says that it has the rest.
	p.append(a, "next")
	p.awaitStored(b, "before", "missed", "next")
	k.awaitISRWrites(a)
	p.expectISR(a)

	disk.open()
	p.expectSettled("before", "missed", "next")
}

func TestAcksAllSurvivesAPowerCutOfEveryReplica(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(probe.Settings{"segment.bytes": "300"}, a, b, c)
	var acked []string
	for i := range 20 {
		acked = append(acked, fmt.Sprint(i))
		p.commit(a, acked[i])
	}
	k.crash(powerCut, a, b, c)
	for _, id := range []int32{a, b, c} {
		probe.Equal(t, fmt.Sprintf("what broker %d has left", id), p.stored(id), acked)
	}
	k.restart(a, b, c)
	p.awaitTold(a, b, c)
	p.expectSettled(acked...)
}

func TestWritesThatDoNotAskForTheDiskPayNothing(t *testing.T) {
	k, a, b, c := start(t, nil)
	for acks, config := range map[int16]probe.Settings{1: nil, probe.AcksAll: {"flush.on.ack": "false"}} {
		p := k.create(config, a, b, c)
		p.awaitTold(b, c)
		disks := []*gate{p.holdSyncs(a), p.holdSyncs(b), p.holdSyncs(c)}
		p.produce(a, acks, batch("one")).expect(nil)
		p.produce(a, acks, batch("two")).expect(nil)
		p.expectSettled("one", "two")
		for _, disk := range disks {
			if disk.reached.Load() {
				t.Errorf("acks=%d with %v caused a sync", acks, config)
			}
		}
	}
}

func TestConsumersSeeOnlyWhatIsCommitted(t *testing.T) {
	k, a, b, c := start(t, nil)
	p := k.create(nil, a, b, c)
	p.commit(a, "committed")
	k.stall(c)
	p.append(a, "pending")
	p.awaitStored(b, "committed", "pending")
	p.expectVisible(a, "committed")
	probe.Equal(t, "the latest offset", k.conn(a).Offset(p.topic, probe.Latest), 1)

	consumer, request := k.dial(a), probe.FetchRequest(p.topic, 1)
	request.MinBytes, request.MaxWaitMillis = 1, 2*probe.TimeoutMillis
	call := consumer.Send(probe.FetchVersion, request)
	consumer.ExpectSilence()
	k.Heal()
	batches, _ := probe.Decode(t, fetched(t, consumer, call).RecordBatches)
	probe.Equal(t, "what the waiting consumer gets", valuesOf(batches), []string{"pending"})
}
