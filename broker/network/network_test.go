package network

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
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

func startServer(t *testing.T, settings conf.Broker) (server *Server, dial func() net.Conn) {
	logger, _ := logtest.NewNullLogger()
	settings.MaxRequestBytes = 8 << 20
	server = NewServer(&settings, checksummer, logger)
	t.Cleanup(server.Close)
	return server, func() net.Conn {
		client, served := net.Pipe()
		server.running.Go(func() { server.serveConn(Listener{Name: "PLAINTEXT"}, served) })
		t.Cleanup(func() { _ = client.Close() })
		return client
	}
}

// produceFrame is a frame of size bytes after its length, with Produce's key.
func produceFrame(size int, seed byte) []byte {
	frame := make([]byte, 4+size)
	binary.BigEndian.PutUint32(frame, uint32(size))
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(frame[6:])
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
	for _, budget := range []int64{64 << 10, 1 << 30} {
		synctest.Test(t, func(t *testing.T) {
			server, dial := startServer(t, conf.Broker{NetworkLimits: conf.NetworkLimits{QueuedMaxRequestBytes: budget}})
			var clients sync.WaitGroup
			for seed := range byte(8) {
				clients.Go(func() {
					random := rand.New(rand.NewPCG(uint64(seed), 0))
					frames := make([][]byte, 60)
					for i := range frames {
						frames[i] = produceFrame(8+random.IntN(1<<random.IntN(21)), seed)
					}
					exchange(t, dial(), random, frames...)
				})
			}
			clients.Wait()
			time.Sleep(2 * bufferLinger)
			if free := server.budget.free.Load(); free != budget {
				t.Errorf("quiet connections hold %d bytes", budget-free)
			}
		})
	}
}

func TestBufferGrowsOnlyAsBytesArriveAndAStalledFrameIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget, sent = 1 << 30, 10_000
		server, dial := startServer(t, conf.Broker{NetworkLimits: conf.NetworkLimits{QueuedMaxRequestBytes: budget}})
		conn, began := dial(), time.Now()
		_, _ = conn.Write(produceFrame(8<<20, 0)[:sent])
		synctest.Wait()
		if held := budget - server.budget.free.Load(); held > growthFactor*sent {
			t.Errorf("%d bytes hold %d", sent, held)
		}
		if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || time.Since(began) != conf.MaxRequestStall {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestOnlyIdleConnectionsAreClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, dial := startServer(t, conf.Broker{NetworkLimits: conf.NetworkLimits{QueuedMaxRequestBytes: 1 << 30, ConnectionsMaxIdle: time.Minute}})
		conn := dial()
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
	server, _ := startServer(t, conf.Broker{NetworkLimits: conf.NetworkLimits{QueuedMaxRequestBytes: 16 << 20}})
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
