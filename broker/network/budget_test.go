package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
)

// timed returns how long a frame of this size takes to be answered.
func timed(t *testing.T, conn net.Conn, size int) time.Duration {
	began := time.Now()
	exchange(t, conn, rand.New(rand.NewPCG(1, 1)), produceFrame(size, 0))
	return time.Since(began)
}

func send(conn net.Conn, data []byte) {
	go func() { _, _ = conn.Write(data) }()
	synctest.Wait()
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

func TestAFrameThatIsOnlyAnnouncedHoldsNothingAndIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer)
		conn := server.dial()
		if send(conn, produceFrame(8<<20, 0)[:100]); server.frames.used() != 0 {
			t.Errorf("it holds %d bytes", server.frames.used())
		}
		server.expectEnd(conn, 30*time.Second, "connections.max.request.stall.ms")
	})
}

func TestATrickleIsAStallButASlowLinkIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer)
		dribble := func(bytesASecond int) net.Conn {
			conn, frame := server.dial(), produceFrame(1_000_000, 0)
			go func() {
				for n, err := 0, error(nil); len(frame) > 0 && err == nil; frame = frame[n:] {
					n, err = conn.Write(frame[:min(len(frame), bytesASecond)])
					time.Sleep(time.Second)
				}
			}()
			return conn
		}
		slow := dribble(4000)
		server.expectEnd(dribble(100), 30*time.Second, "connections.max.request.stall.ms")
		if _, err := io.ReadFull(slow, make([]byte, 4)); err != nil {
			t.Errorf("the slow client got %v", err)
		}
		time.Sleep(time.Second)
	})
}

func TestCrowdsThatStallDelayOnlyTheirOwnKindAndBriefly(t *testing.T) {
	for name, c := range map[string]struct {
		announced         int
		regular, newcomer time.Duration
	}{"large frames": {8_000_000, 0, 0}, "ordinary frames": {400_000, 0, time.Second}} {
		synctest.Test(t, func(t *testing.T) {
			server := startServer(t, checksummer, smallBudget...)
			regular := server.dial()
			timed(t, regular, 400_000)
			time.Sleep(2 * linger)
			part := produceFrame(c.announced, 0)[:100_000]
			for range 200 {
				send(server.dial(), part)
			}
			if took := timed(t, regular, 400_000); took > c.regular {
				t.Errorf("%s: a regular waited %v", name, took)
			}
			if took := timed(t, server.dial(), 400_000); took > c.newcomer {
				t.Errorf("%s: a newcomer waited %v", name, took)
			}
			if took := timed(t, server.dial(), c.announced); took > 2*time.Second || server.logged("connections.max.contended.stall.ms") == 0 {
				t.Errorf("%s: one of the same size waited %v", name, took)
			}
			if time.Sleep(time.Minute); server.frames.used() != 0 || server.logged("no room") == 0 {
				t.Errorf("%s: %d bytes are still held, or no waiter was refused", name, server.frames.used())
			}
		})
	}
}

func TestAnAPIKeyAloneGetsNothingOfTheBrokersMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, func(ctx context.Context, c *Conn) error {
			if c.ClientHost() == "10.0.0.2" {
				c.TrustAsBroker()
			}
			return checksummer(ctx, c)
		}, smallBudget...)
		part := produceFrame(4<<20, 0)[:10_000]
		part[5] = byte(kmsg.LeaderAndISR)
		for range 20 {
			send(server.dial(), part)
		}
		if took := timed(t, server.dialFrom("10.0.0.2", Listener{}), 4<<20); took > 0 {
			t.Errorf("a broker waited %v", took)
		}
	})
}

func TestDecodedRequestsShareABudgetAndOneThatWaitsMakesWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handling := make(chan struct{}, 10)
		server := startServer(t, func(ctx context.Context, c *Conn) error {
			if err := c.Await(); err != nil {
				return err
			}
			c.Next()
			handling <- struct{}{}
			c.Release(true)
			<-ctx.Done()
			return nil
		}, "queued.max.decoded.bytes=1000000")
		heavy := frameOf(&kmsg.DescribeGroupsRequest{Groups: make([]string, 900)})
		send(server.dial(), heavy)
		time.Sleep(time.Minute) // nobody else needs the memory
		if send(server.dial(), heavy); len(handling) != 1 {
			t.Errorf("%d requests are being handled, where there is room for one", len(handling))
		}
		if time.Sleep(time.Second); len(handling) != 2 || server.logged("queued.max.decoded.bytes") != 1 {
			t.Errorf("%d requests were handled in the end", len(handling))
		}
	})
}

// talker answers each round with a response of a million bytes.
func talker(reserves bool) Handler {
	response := &kmsg.SyncGroupResponse{MemberAssignment: make([]byte, 1_000_000)}
	return func(_ context.Context, c *Conn) (err error) {
		for err == nil {
			if err = c.Await(); err == nil && reserves {
				err = c.ReserveResponse(1 << 20)
			}
			if err == nil {
				c.Next()
				c.Write(1, response)
				err = c.Flush()
			}
		}
		return err
	}
}

func TestAClientThatNeverReadsIsClosedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, talker(false))
		send(server.dial(), produceFrame(0, 0))
		if time.Sleep(5 * time.Minute); server.responses.used() < 1_000_000 {
			t.Errorf("its response counts as %d bytes", server.responses.used())
		}
		if time.Sleep(time.Second); server.responses.used() != 0 || server.logged("connections.max.response.stall.ms") != 1 {
			t.Errorf("it still holds %d bytes", server.responses.used())
		}
	})
}

func TestClientsThatNeverReadHoldOnlyTheirBudgetAndMakeWay(t *testing.T) {
	for _, reserves := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			const budget = 32 << 20
			server := startServer(t, talker(reserves), "queued.max.response.bytes=33554432")
			for range 100 {
				send(server.dial(), produceFrame(0, 0))
			}
			refused := server.logged("there is no room for a response")
			if held := server.responses.used() + server.unreservedResponses.Load(); held > budget || reserves == (refused > 0) {
				t.Errorf("reserving %v: they hold %d bytes, and %d were refused", reserves, held, refused)
			}
			if !reserves {
				time.Sleep(2 * time.Second)
			}
			conn, began := server.dial(), time.Now()
			send(conn, produceFrame(0, 0))
			if _, err := io.CopyN(io.Discard, conn, 1_000_000); err != nil || time.Since(began) > 2*time.Second {
				t.Errorf("reserving %v: a reader got %v after %v", reserves, err, time.Since(began))
			}
		})
	}
}

func TestAParkedConnectionHoldsNoBufferAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var frames [][]byte
		for seed := range byte(50) {
			frames = append(frames, produceFrame(300*int(seed), seed))
		}
		var got []byte
		server := startServer(t, func(_ context.Context, c *Conn) (err error) {
			for c.ExpectParking(); err == nil; {
				if err = c.Await(); err == nil {
					got = append(got, c.Next()...)
					if c.Park(); c.frames.held() > 0 {
						t.Errorf("it holds %d bytes", c.frames.held())
					}
					time.Sleep(time.Minute)
				}
			}
			return err
		})
		send(server.dial(), bytes.Join(frames, nil))
		time.Sleep(time.Hour)
		if server.Close(); !bytes.Equal(got, bytes.Join(frames, nil)) {
			t.Errorf("%d bytes arrived", len(got))
		}
	})
}

func TestAHugeFrameArrivesWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timed(t, startServer(t, checksummer).dial(), protocol.MaxPooledBufferBytes+1000)
	})
}

func TestAResponseReservedInTheCourseOfAWaitMakesWayToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, func(ctx context.Context, c *Conn) error {
			_ = c.Await()
			c.Release(true)
			time.Sleep(time.Minute)
			err := c.ReserveResponse(1 << 30)
			c.TrimResponse(1 << 29)
			<-ctx.Done()
			return err
		})
		send(server.dial(), produceFrame(0, 0))
		send(server.dial(), produceFrame(0, 0))
		if time.Sleep(time.Minute + 2*time.Second); server.logged("in a request that waits") != 1 {
			t.Error("the first was left to hold its memory")
		}
	})
}

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Control(func(uintptr)) error { return errors.ErrUnsupported }

// Over TLS, as over these pipes, records are copied from their files.
func TestStoredRecordsNeverWaitForMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records := produceFrame(1_000_000, 1)
		server := startServer(t, func(_ context.Context, c *Conn) error {
			stored := protocol.FileRange{File: memoryFile{bytes.NewReader(records)}, Length: len(records)}
			c.WriteFetch(1, &protocol.FetchResponse{Partitions: []protocol.FetchPartition{{Stored: stored}}})
			return c.Flush()
		}, "queued.max.response.bytes=8388608")
		for range 100 {
			server.dial()
		}
		synctest.Wait()
		began := time.Now()
		if got, _ := io.ReadAll(server.dial()); !bytes.HasSuffix(got, records) || time.Since(began) > 0 {
			t.Errorf("%d bytes came after %v", len(got), time.Since(began))
		}
	})
}

func TestARequestThatWaitsHoldsNothingOfAnEarlierKind(t *testing.T) {
	commit := frameOf(&kmsg.OffsetCommitRequest{Topics: make([]kmsg.OffsetCommitRequestTopic, 100)})
	join := frameOf(&kmsg.JoinGroupRequest{})
	for _, writes := range [][][]byte{{commit, join}, {slices.Concat(commit, join)}} {
		synctest.Test(t, func(t *testing.T) {
			server := startServer(t, func(_ context.Context, c *Conn) error {
				for c.Await() == nil {
					for frame := c.Next(); frame != nil; frame = c.Next() {
						if keyOf(frame) == kmsg.JoinGroup {
							c.UntilHangUp(func(ctx context.Context) { <-ctx.Done() })
						}
					}
				}
				return nil
			})
			conn := server.dial()
			for _, data := range writes {
				send(conn, data)
			}
			if time.Sleep(time.Minute); server.decoded.used() != 0 {
				t.Errorf("the join holds %d bytes", server.decoded.used())
			}
		})
	}
}

func TestAResponseIsNotChargedForTheBufferOfALargerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, func(_ context.Context, c *Conn) error {
			for _, size := range []int{3_000_000, 20_000} {
				c.Write(1, &kmsg.SyncGroupResponse{MemberAssignment: make([]byte, size)})
				_ = c.Flush()
			}
			return nil
		})
		_, _ = io.CopyN(io.Discard, server.dial(), 3_000_100)
		if synctest.Wait(); server.responses.used() > 100_000 {
			t.Errorf("it counts as %d bytes", server.responses.used())
		}
	})
}

// Each takes 25 seconds, within the time after which clients give up of their own accord.
func TestSlowLinksThatFillTheBudgetTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := startServer(t, checksummer, smallBudget...)
		var clients sync.WaitGroup
		for range 5 {
			clients.Go(func() {
				conn := server.dial()
				for part := range slices.Chunk(produceFrame(1_000_000, 0), 4000) {
					time.Sleep(100 * time.Millisecond)
					_, _ = conn.Write(part)
				}
				if _, err := io.ReadFull(conn, make([]byte, 4)); err != nil {
					t.Errorf("a slow client got %v", err)
				}
			})
		}
		clients.Wait()
	})
}
