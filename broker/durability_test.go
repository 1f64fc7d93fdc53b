package broker_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/protocol/record"
	"gregor/storage/vfs"
	"gregor/zkclient/zktest"
)

const long = 30_000

// holdSyncs blocks syncs of .log files until the returned function is called.
func holdSyncs(t *testing.T, fsys *vfs.Mem) (release func()) {
	released := make(chan struct{})
	fsys.SetFault(func(op vfs.Op, path string) error {
		if op == vfs.OpSync && strings.HasSuffix(path, ".log") {
			<-released
		}
		return nil
	})
	release = sync.OnceFunc(func() { close(released) })
	t.Cleanup(release)
	return release
}

func TestAcksAllSurvivesAPowerCutAndAcksOnePaysNothing(t *testing.T) {
	fsys, settings := vfs.NewMem(), []string{"zookeeper.connect=" + zktest.Embedded(t), "log.dirs=/data"}
	b := start(t, fsys, settings...)
	c := dial(t, b)
	c.createTopic("first")
	for _, acks := range []int16{1, -1, 1} {
		c.mustProduce(acks)
	}
	left := fsys.AfterPowerCut(nil)
	must(t, b.Close())
	if got := dial(t, start(t, left, settings...)).highWatermark(); got != 2 {
		t.Errorf("%d records survived, want the two up to the acks=all write", got)
	}
}

func TestNothingIsAcknowledgedOrShownBeforeItsSync(t *testing.T) {
	fsys := vfs.NewMem()
	c := dial(t, start(t, fsys))
	c.createTopic("first")
	c.mustProduce(1)
	release := holdSyncs(t, fsys)
	if code := c.produce(-1, 20); code != protocol.RequestTimedOut {
		t.Errorf("acks=all got %v", code)
	}
	if code, shown := c.produce(1, long), c.highWatermark(); code != protocol.None || shown != 1 {
		t.Errorf("during the sync, acks=1 got %v and consumers see %d records", code, shown)
	}
	release()
	eventually(t, "all three are committed", func() bool { return c.highWatermark() == 3 })
}

func TestFlushSettingsDecideWhoWaits(t *testing.T) {
	for _, c := range []struct {
		config string
		acks   int16
		want   protocol.Code
	}{
		{"flush.on.ack=false", -1, protocol.None},
		{"flush.messages=1", 1, protocol.RequestTimedOut},
		{"flush.messages=2", 1, protocol.None},
		{"min.insync.replicas=2", -1, protocol.NotEnoughReplicas},
		{"min.insync.replicas=2", 1, protocol.None},
	} {
		t.Run(c.config, func(t *testing.T) {
			fsys := vfs.NewMem()
			client := dial(t, start(t, fsys))
			client.createTopic("first", c.config)
			holdSyncs(t, fsys)
			if code := client.produce(c.acks, 20); code != c.want {
				t.Errorf("acks=%d got %v, want %v", c.acks, code, c.want)
			}
		})
	}
}

func TestFailedSyncIsNotAcknowledgedAndStopsTheBroker(t *testing.T) {
	fsys := vfs.NewMem()
	b := start(t, fsys)
	c := dial(t, b)
	c.createTopic("first")
	fsys.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpSync {
			return syscall.EIO
		}
		return nil
	})
	if code := c.produce(-1, long); code != protocol.KafkaStorageError {
		t.Errorf("got %v", code)
	}
	if <-b.Done(); b.Err() == nil || !strings.Contains(b.Err().Error(), "has failed") {
		t.Errorf("got %v", b.Err())
	}
}

func TestDamagedLogStaysOfflineUntilItsTopicAcceptsTheLoss(t *testing.T) {
	dir := t.TempDir()
	b := start(t, nil, "log.dirs="+dir)
	c := dial(t, b)
	c.createTopic("first")
	c.mustProduce(-1)
	c.mustProduce(-1)
	must(t, b.Close())
	path := filepath.Join(dir, "first-0", "00000000000000000000.log")
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, info.Size()-1))

	b = start(t, nil, "log.dirs="+dir)
	if c = dial(t, b); c.highWatermark() != -1 || c.produce(1, long) == protocol.None {
		t.Fatal("the damaged log is served")
	}
	must(t, admin.AlterTopicConfig(t.Context(), connect(t, b.Settings().ZooKeeper.Connect), "first", map[string]string{"unclean.leader.election.enable": "true"}, nil))
	eventually(t, "what is whole is served", func() bool { return c.highWatermark() == 1 })
}

func TestBatchCannotOvertakeARefusedOne(t *testing.T) {
	t.Run("of a new producer", func(t *testing.T) { testOvertaking(t, 0) })
	t.Run("of one that the log has forgotten", func(t *testing.T) { testOvertaking(t, 500) })
}

func testOvertaking(t *testing.T, first int32) {
	fsys := vfs.NewMem()
	c := dial(t, start(t, fsys))
	c.createTopic("first")
	send := func(sequence int32, want protocol.Code) {
		t.Helper()
		request := produceRequest(-1, long)
		request.Topics[0].Partitions[0].Records = record.Build(record.Header{ProducerID: 7, BaseSequence: first + sequence}, record.Record{Timestamp: 1})
		if got := protocol.Code(c.request(request).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode); got != want {
			t.Fatalf("sequence %d got %v, want %v", sequence, got, want)
		}
	}
	fsys.SetFault(func(op vfs.Op, _ string) error {
		if op == vfs.OpWrite {
			return syscall.ENOSPC
		}
		return nil
	})
	send(0, protocol.KafkaStorageError)
	fsys.SetFault(nil)
	send(1, protocol.OutOfOrderSequenceNumber)
	send(0, protocol.None)
	send(1, protocol.None)
}
