package compaction_test

import (
	"slices"
	"testing"

	"gregor/storage/vfs"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
)

var shortHorizon = probe.Settings{"log.cleaner.delete.retention.ms": "0"}

func (p topic) state() zkclient.PartitionState {
	p.t.Helper()
	name := zkclient.TopicPartition{Topic: p.name}
	states, err := p.Session().PartitionStates(p.t.Context(), []zkclient.TopicPartition{name})
	probe.Must(p.t, err)
	return states.Found[name]
}

func (p topic) awaitInSync(id int32) {
	p.t.Helper()
	probe.Eventually(p.t, "the replica is in sync", func() bool { return slices.Contains(p.state().ISR, id) })
}

func TestTombstoneWaitsForAReplicaThatIsAway(t *testing.T) {
	k := start(t, 3, shortHorizon)
	p := k.create(nil, 0, 1, 2)
	p.write(0, "a=1", "b=1")
	p.awaitStored("0:a=1 1:b=1", 0, 1, 2)
	k.Stop(2)
	p.write(0, "a")
	p.write(0, "c=1")
	p.awaitStored("1:b=1 2:a 3:c=1", 0, 1)
	for id := range int32(2) {
		k.awaitCleaner(id)
		probe.Equal(t, "what is stored while a replica is away", p.stored(id), "1:b=1 2:a 3:c=1")
	}

	// Nothing more is written, so word of each cleaning must travel by itself.
	k.Restart(2)
	p.awaitStored("1:b=1 3:c=1", 0, 1, 2)
}

func TestNewReplicaCopiesACompactedLogAndLeads(t *testing.T) {
	k := start(t, 2, shortHorizon)
	p := k.create(nil, 0, 1)
	for _, pair := range []string{"a=1", "b=1", "a=2", "c=1", "b"} {
		p.write(0, pair)
	}
	p.awaitStored("2:a=2 3:c=1", 0, 1)
	k.Stop(1)
	k.disks[1] = vfs.NewMem()
	k.Configure(1, probe.Settings{"log.cleaner.enable": "false"})
	k.SetFS(1, k.disks[1])
	k.Restart(1)
	p.awaitInSync(1)
	k.Stop(0)
	p.write(1, "d=1")
	probe.Equal(t, "records", readWithFranz(t, p, 0, 3), []string{"2:a=2", "3:c=1", "5:d=1"})
}

func TestReplicaCutBelowWhatItCompactedGetsDisplacedRecordsBack(t *testing.T) {
	k := start(t, 2, probe.Settings{"unclean.leader.election.enable": "true"})
	p := k.create(nil, 0, 1)
	p.write(0, "a=1")
	p.write(0, "b=1")
	k.Stop(1)
	p.write(0, "a=2")
	p.awaitStored("1:b=1 2:a=2", 0)
	k.Stop(0)
	k.Restart(1)
	p.write(1, "c=1")
	k.Restart(0)
	p.awaitStored("0:a=1 1:b=1 2:c=1", 0, 1)
}

func TestFollowerIsCompactedWhenItsLeadersTombstoneWaitsForThat(t *testing.T) {
	k := start(t, 2, shortHorizon)
	k.Stop(1)
	k.Configure(1, probe.Settings{"log.cleaner.max.compaction.lag.ms": "3600000", "log.cleaner.min.cleanable.ratio": "1"})
	k.Restart(1)
	p := k.create(nil, 0, 1)
	p.write(0, "a=1", "b=1", "a")
	p.awaitStored("1:b=1", 0, 1)
}

func TestReplicaThatCrashedBeforeItsCheckpointGetsDisplacedRecordsBack(t *testing.T) {
	k := start(t, 2, probe.Settings{"unclean.leader.election.enable": "true"})
	p := k.create(nil, 0, 1)
	p.write(0, "a=1")
	p.write(0, "b=1")
	p.awaitStored("0:a=1 1:b=1", 0, 1)
	k.Stop(1)
	p.write(0, "a=2")
	p.awaitStored("1:b=1 2:a=2", 0)
	k.Crash(0)
	k.Restart(1)
	p.write(1, "c=1")
	k.Configure(0, probe.Settings{"log.cleaner.backoff.ms": "3600000"}) // it follows before it cleans again
	k.Restart(0)
	p.awaitStored("0:a=1 1:b=1 2:c=1", 0, 1)
}
