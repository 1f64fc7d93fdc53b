package storage

import (
	"errors"
	"strings"
	"testing"

	"gregor/protocol"
	"gregor/storage/vfs"
)

func twoDirs(o *Options) { o.Dirs = []string{"/data", "/more"} }

func TestLogsSpreadOverDirsAndAreFoundAgain(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config, twoDirs)
	for p := range int32(6) {
		fill(t, s.log(protocol.TopicPartition{Topic: "a-1", Partition: p}), int(p), 1)
	}
	must(t, s.close())
	must(t, fsys.Mkdir("/data/lost+found"))
	s = openStore(t, fsys, config, twoDirs)
	for _, tp := range s.Partitions() {
		if end := checkValues(t, s.log(tp)).End; tp.Topic != "a-1" || end != int64(tp.Partition) {
			t.Errorf("%v ends at %d", tp, end)
		}
	}
	if a, b := s.dirs[0].logCount(), s.dirs[1].logCount(); a != 3 || b != 3 || s.hasLogged("Recovering") {
		t.Errorf("the dirs have %d and %d logs, or were recovered", a, b)
	}
}

func TestPartitionInTwoDirsIsRefused(t *testing.T) {
	fsys := vfs.NewMem()
	must(t, errors.Join(vfs.MkdirAll(fsys, "/data/orders-0"), vfs.MkdirAll(fsys, "/more/orders-0")))
	if _, err := lockStore(t, fsys, topicConfig(t), twoDirs); err == nil || !strings.Contains(err.Error(), "orders-0 is in both") {
		t.Errorf("got %v", err)
	}
}

func TestLockedDirIsRefusedUntilClosed(t *testing.T) {
	dir := t.TempDir()
	inDir := func(o *Options) { o.Dirs = []string{dir} }
	s := openStore(t, vfs.OS{}, topicConfig(t), inDir)
	if _, err := lockStore(t, vfs.OS{}, topicConfig(t), inDir); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("got %v", err)
	}
	must(t, s.close())
	openStore(t, vfs.OS{}, topicConfig(t), inDir)
}

func TestClaimKeepsTheDiskID(t *testing.T) {
	fsys := vfs.NewMem()
	s := openStore(t, fsys, topicConfig(t), twoDirs)
	must(t, s.Claim(4, "cluster"))
	before := s.Identities()
	s = openStore(t, fsys.AfterPowerCut(nil), topicConfig(t), twoDirs)
	must(t, s.Claim(4, "cluster"))
	after := s.Identities()
	if after[0] != before[0] || after[1] != before[1] || after[0].DiskID == after[1].DiskID || after[1].BrokerID != 4 || after[1].ClusterID != "cluster" {
		t.Errorf("identities went from %+v to %+v", before, after)
	}
}

func TestLogOfAnotherTopicIsSetAside(t *testing.T) {
	for name, lookup := range map[string]func(*store) (Topic, bool){
		"unknown to ZooKeeper": func(*store) (Topic, bool) { return Topic{}, false },
		"with another id":      func(s *store) (Topic, bool) { return s.topic, true },
	} {
		t.Run(name, func(t *testing.T) {
			fsys, config := vfs.NewMem(), topicConfig(t)
			s := openStore(t, fsys, config)
			fill(t, s.log(orders), 3, 1)
			must(t, s.close())

			s, err := lockStore(t, fsys, config)
			must(t, err)
			s.topic.ID = protocol.TopicID{2}
			must(t, s.Load(t.Context(), func(protocol.TopicPartition) (Topic, bool) { return lookup(s) }))
			fill(t, s.log(orders), 1, 1)
			stray := namesIn(t, fsys, "/data", "-stray")
			if kept, _ := fsys.Stat("/data/" + stray[0] + "/" + segmentName(0, logSuffix)); kept.Size != int64(3*len(batchAt(0, 1))) {
				t.Errorf("%v holds %d bytes", stray, kept.Size)
			}
			// The old log's checkpoints must not make the new one look damaged.
			s, err = lockStore(t, fsys.AfterKill(), config)
			must(t, err)
			s.topic.ID = protocol.TopicID{2}
			if must(t, s.load()); checkValues(t, s.log(orders)).End != 1 {
				t.Errorf("got %+v", s.log(orders).Offsets())
			}
		})
	}
}

func TestAbsentTopicIDIsAdopted(t *testing.T) {
	fsys, config := vfs.NewMem(), topicConfig(t)
	s := openStore(t, fsys, config)
	fill(t, s.log(orders), 3, 1)
	must(t, errors.Join(s.close(), fsys.Remove(ordersPath+partitionMetadataFile)))
	l := openStore(t, fsys, config).log(orders)
	if text, _ := vfs.ReadFile(fsys, ordersPath+partitionMetadataFile); string(text) != "version: 0\ntopic_id: AQAAAAAAAAAAAAAAAAAAAA" || checkValues(t, l).End != 3 {
		t.Errorf("%s is %q", partitionMetadataFile, text)
	}
}

func TestTopicNameCannotLeaveTheDir(t *testing.T) {
	s := openStore(t, vfs.NewMem(), topicConfig(t))
	for _, tp := range []protocol.TopicPartition{{Topic: "../up"}, {Topic: "two\nlines"}, {Topic: ""}, {Topic: "a", Partition: -1}} {
		_, err := s.Open(tp, s.topic)
		wantCode(t, err, protocol.InvalidTopic)
	}
}
