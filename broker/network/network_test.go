package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"gregor/conf"
)

// checksummer answers each frame with its checksum.
func checksummer(_ context.Context, c *Conn) error {
	for {
		if err := c.Await(); err != nil {
			return err
		}
		var sums []byte
		for frame := c.Next(); frame != nil; frame = c.Next() {
			sums = binary.BigEndian.AppendUint32(sums, crc32.ChecksumIEEE(frame))
		}
		if _, err := c.conn.Write(sums); err != nil {
			return err
		}
	}
}

// harness is a server with the default settings but for those given, whose clients come through pipes.
type harness struct {
	*Server
	t   *testing.T
	log *logtest.Hook
}

func startServer(t *testing.T, handler Handler, overrides ...string) harness {
	settings, err := conf.Load(conf.Sources{Overrides: append([]string{"log.dirs=unused", "zookeeper.connect=embedded"}, overrides...)})
	if err != nil {
		t.Fatal(err)
	}
	logger, log := logtest.NewNullLogger()
	server := NewServer(settings, handler, logger)
	t.Cleanup(server.Close)
	return harness{server, t, log}
}

type addressed struct {
	net.Conn
	host string
}

func (a addressed) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(a.host)} }

func (h harness) dial() net.Conn { return h.dialFrom("127.0.0.1", Listener{Name: "PLAINTEXT"}) }

func (h harness) dialFrom(host string, listener Listener) net.Conn {
	client, served := net.Pipe()
	h.receive(listener, addressed{served, host})
	h.t.Cleanup(func() { _ = client.Close() })
	return client
}

// logged counts the log's lines whose error has this text.
func (h harness) logged(text string) (lines int) {
	for _, entry := range h.log.AllEntries() {
		if strings.Contains(fmt.Sprint(entry.Data["error"]), text) {
			lines++
		}
	}
	return lines
}

// expectEnd waits for the server to close conn, which must take as long as stated, and log why.
func (h harness) expectEnd(conn net.Conn, after time.Duration, why string) {
	h.t.Helper()
	began := time.Now()
	_, _ = io.Copy(io.Discard, conn)
	if synctest.Wait(); time.Since(began) != after || h.logged(why) == 0 {
		h.t.Errorf("closed after %v, want %v; %d lines of the log name %s", time.Since(began), after, h.logged(why), why)
	}
}

func (b *budget) used() int64 {
	return b.regulars.used.Load() + b.newcomers.used.Load() + b.large.used.Load() + b.brokers.used.Load()
}

// smallBudget gives regulars 4 MiB, large frames 2 MiB, and newcomers and brokers 1 MiB each.
var smallBudget = []string{"queued.max.request.bytes=8388608", "socket.request.max.bytes=8388608"}

// produceFrame is a Produce request for no topics, padded to size bytes after its length.
func produceFrame(size int, seed byte) []byte {
	const emptyProduceBytes = 20
	frame := make([]byte, 4+emptyProduceBytes+max(0, size-emptyProduceBytes))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(frame[4+emptyProduceBytes:])
	return frame
}

// exchange sends frames in pieces of random size and checks that each arrived whole.
func exchange(t *testing.T, conn net.Conn, random *rand.Rand, frames ...[]byte) {
	go func() {
		for stream := bytes.Join(frames, nil); len(stream) > 0; {
			n, err := conn.Write(stream[:min(len(stream), 1+random.IntN(1<<random.IntN(20)))])
			if stream = stream[n:]; err != nil {
				return
			}
		}
	}()
	for i, frame := range frames {
		var sum uint32
		if err := binary.Read(conn, binary.BigEndian, &sum); err != nil || sum != crc32.ChecksumIEEE(frame) {
			t.Errorf("frame %d of %d bytes: %v", i, len(frame), err)
			return
		}
	}
}

func TestFramesArriveWholeAndTheBudgetCannotDeadlock(t *testing.T) {
	for _, settings := range [][]string{nil, {"queued.max.request.bytes=2200000", "socket.request.max.bytes=2200000"}} {
		synctest.Test(t, func(t *testing.T) {
			server := startServer(t, checksummer, settings...)
			var clients sync.WaitGroup
			for seed := range byte(8) {
				clients.Go(func() {
					random := rand.New(rand.NewPCG(uint64(seed), 0))
					frames := make([][]byte, 60)
					for i := range frames {
						frames[i] = produceFrame(random.IntN(1<<random.IntN(21)), seed)
					}
					exchange(t, server.dial(), random, frames...)
				})
			}
			clients.Wait()
			time.Sleep(2 * linger)
			if used := server.frames.used(); used != 0 {
				t.Errorf("quiet connections hold %d bytes", used)
			}
		})
	}
}

func TestOnlyIdleConnectionsAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn := startServer(t, checksummer, "connections.max.idle.ms=60000").dial()
		for seed := range uint64(5) {
			time.Sleep(50 * time.Second)
			exchange(t, conn, rand.New(rand.NewPCG(seed, 0)), produceFrame(100_000, 0))
		}
		last := time.Now()
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(last) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(last))
		}
	})
}

func TestAStopResetsConnectionsThatAreNewAndClosesTheOthers(t *testing.T) {
	server := startServer(t, checksummer)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server.Serve(Listener{Listener: listener, Name: "PLAINTEXT"})
	apiVersions := produceFrame(20, 0)
	apiVersions[5] = 18
	ends := map[net.Conn]error{}
	for want, frame := range map[error][]byte{syscall.ECONNRESET: apiVersions, io.EOF: produceFrame(20, 0)} {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		exchange(t, conn, rand.New(rand.NewPCG(1, 1)), frame)
		ends[conn] = want
	}
	server.Close()
	for conn, want := range ends {
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
