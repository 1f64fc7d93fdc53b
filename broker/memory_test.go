package broker_test

import (
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol/record"
	"gregor/storage/vfs"
)

func megabyteBatch(codec record.Codec) []byte {
	return record.Build(record.Header{ProducerID: -1, Codec: codec}, record.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 1_000_000)})
}

func fetchRequest(times int, partitionMaxBytes int32) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{
		Topic: "first", Partitions: slices.Repeat([]kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: partitionMaxBytes, CurrentLeaderEpoch: -1}}, times),
	}}
	return request
}

// countingFS counts what is read from files, and keeps the size of the largest write.
type countingFS struct {
	vfs.FS
	read, largestWrite *atomic.Int64
}

type countingFile struct {
	vfs.File
	countingFS
}

func (c countingFS) Open(path string) (vfs.File, error) {
	f, err := c.FS.Open(path)
	return countingFile{f, c}, err
}

func (f countingFile) ReadAt(b []byte, position int64) (int, error) {
	f.read.Add(int64(len(b)))
	return f.File.ReadAt(b, position)
}

func (f countingFile) WriteAt(position int64, parts ...[]byte) error {
	var size int64
	for _, part := range parts {
		size += int64(len(part))
	}
	f.largestWrite.Store(max(size, f.largestWrite.Load()))
	return f.File.WriteAt(position, parts...)
}

func TestSmallRequestsDoNotBringLargeAmountsIntoMemory(t *testing.T) {
	fsys := countingFS{vfs.OS{}, new(atomic.Int64), new(atomic.Int64)}
	c := dial(t, start(t, fsys))
	c.createTopic("first", "compression.type=uncompressed")

	inflating := produceRequest(1, long)
	inflating.Topics[0].Partitions = slices.Repeat([]kmsg.ProduceRequestTopicPartition{{Records: megabyteBatch(record.Zstd)}}, 30)
	if c.request(inflating); c.highWatermark() != 30 || fsys.largestWrite.Load() > 8<<20 {
		t.Errorf("%d batches were stored, and %d bytes of them were held at once", c.highWatermark(), fsys.largestWrite.Load())
	}

	for _, partitionMaxBytes := range []int32{0, 100} {
		before := fsys.read.Load()
		_, err := c.conn.RequestAt(t.Context(), 2, fetchRequest(300, partitionMaxBytes))
		if read := fsys.read.Load() - before; err != nil || read > 16<<20 {
			t.Errorf("an old client's fetch had %d bytes read, and gave %v", read, err)
		}
	}
}

func TestWaitingFetchHoldsNoRequestMemory(t *testing.T) {
	b := start(t, nil, "queued.max.request.bytes=1048576", "socket.request.max.bytes=1048576")
	c := dial(t, b)
	c.createTopic("first")
	c.createTopic("second")
	waiting := fetchRequest(40_000, 1000)
	waiting.Version, waiting.MaxWaitMillis, waiting.MinBytes, waiting.Topics[0].Topic = 4, 1<<30, 1, "second"
	conn, err := net.Dial("tcp", b.Addr())
	must(t, err)
	defer conn.Close()
	_, err = conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, waiting, 1))
	must(t, err)
	eventually(t, "the fetch waits", func() bool {
		stacks := make([]byte, 1<<20)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "awaitRecords")
	})
	large := produceRequest(1, long)
	large.Topics[0].Partitions[0].Records = megabyteBatch(record.None)
	if c.request(large); c.highWatermark() != 1 {
		t.Error("the batch was not stored")
	}
}
