package limits_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

// One broker with default settings goes through every scenario, so each begins with what the others left behind.
func TestABrokerUnderAMemoryCapSurvives(t *testing.T) {
	if ranWithoutRace(t) {
		return
	}
	p := startProcess(t, "PLAINTEXT", nil)
	admin := probe.Dial(t, p.addr)
	full, wide := admin.CreateTopic(1, nil), admin.CreateTopic(2000, nil)
	for range 20 {
		admin.Produce(full, probe.Values(string(make([]byte, megabyte))))
	}
	admin.AwaitLeader(wide)
	regular := newBystander(t, p)
	_, err := regular.roundTrip(megabyte)
	probe.Must(t, err)

	everything := frameOf(probe.FetchVersion, probe.FetchRequest(full, 0))
	converted := frameOf(3, probe.FetchRequest(full, 0))
	metadata := bytes.Repeat(frameOf(probe.MetadataVersion, probe.MetadataRequest()), 100)
	waiting := probe.FetchRequest(full, 20)
	waiting.MaxWaitMillis, waiting.MinBytes = 1<<30, 1
	waiting.Topics[0].Partitions = slices.Repeat(waiting.Topics[0].Partitions, 30_000)

	for _, scenario := range []struct {
		name string
		run  func(*testing.T, *process)
	}{
		{"90 MB announced", crowdOf(1000, sending(partOfFrame(90*megabyte, 8)), "")},
		{"90 MB announced and 4 MB sent", crowdOf(1000, sending(partOfFrame(90*megabyte, 4*megabyte)), "queued.max.request.bytes")},
		{"90 MB announced and 89 MB sent", crowdOf(40, sending(partOfFrame(90*megabyte, 89*megabyte)), "queued.max.request.bytes")},
		{"1 MB announced and nearly sent", crowdOf(1000, sending(partOfFrame(megabyte, megabyte-1)), "queued.max.request.bytes")},
		{"compression bombs", sendBombs},
		{"absurd counts", sendAbsurdCounts},
		{"the largest counts allowed", sendLargestCounts},
		{"huge fetches that wait", crowdOf(200, sending(frameOf(probe.FetchVersion, waiting)), "queued.max.decoded.bytes")},
		{"huge fetch sessions", openSessions},
		{"fetches never read", crowdOf(500, sending(everything), "")},
		{"converted fetches never read", crowdOf(500, sending(converted), "queued.max.response.bytes")},
		{"metadata never read", crowdOf(500, sending(metadata), "queued.max.response.bytes")},
		{"slow readers", func(t *testing.T, p *process) {
			p.crowd(t, 200, readingSlowly(everything))
			p.crowd(t, 100, readingSlowly(converted))
			crowdOf(300, readingSlowly(metadata), "queued.max.response.bytes")(t, p)
		}},
		{"HTTP and TLS", speakOtherProtocols},
	} {
		t.Run(scenario.name, func(t *testing.T) { survive(t, p, regular, scenario.run) })
	}

	p.crowd(t, 100, sending(slices.Concat(everything, converted)))
	p.crowd(t, 100, sending(partOfFrame(90*megabyte, megabyte)))
	p.stop(t)
}

// survive runs a scenario beside a client that was there before, and then has a new one come while its connections are still open.
func survive(t *testing.T, p *process, regular *bystander, scenario func(*testing.T, *process)) {
	ctx, finish := context.WithCancel(t.Context())
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer finish()
	var longest time.Duration
	var sockets int
	watchers.Go(func() {
		var err error
		if longest, err = regular.work(ctx); err != nil {
			t.Errorf("the healthy client: %v", err)
		}
	})
	watchers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(300 * time.Millisecond) {
			sockets = max(sockets, p.socketMemory())
		}
	})
	scenario(t, p)
	first, err := newBystander(t, p).roundTrip(megabyte)
	if err != nil {
		t.Errorf("a new client: %v", err)
	}
	finish()
	watchers.Wait()
	resident, sockets := p.peakMemory(t), max(sockets, p.socketMemory())
	t.Logf("%d MB resident and %d MB in sockets; longest round trip %v, a new client's first %v",
		resident/megabyte, sockets/megabyte, longest.Round(time.Millisecond), first.Round(time.Millisecond))
	if resident+sockets > memoryCap {
		t.Error("that is over the cap")
	}
}

// crowdOf is a scenario in which many clients behave alike, until the log says that some were cut off to make room in a budget.
func crowdOf(size int, behave func(net.Conn), budget string) func(*testing.T, *process) {
	return func(t *testing.T, p *process) {
		before := len(p.log(t))
		p.crowd(t, size, behave)
		if budget != "" {
			p.growUntilLogged(t, behave, before, "that others wait for ("+budget)
		}
	}
}

// partOfFrame returns the start of a Produce request.
func partOfFrame(announced, sent int) []byte {
	part := make([]byte, sent)
	binary.BigEndian.PutUint32(part, uint32(announced))
	return part
}

func readingSlowly(requests []byte) func(net.Conn) {
	return func(conn net.Conn) {
		for _, err := conn.Write(requests); err == nil; time.Sleep(100 * time.Millisecond) {
			_, err = conn.Read(make([]byte, 1000))
		}
	}
}

func sendBombs(t *testing.T, p *process) {
	// The topic's limit is raised only because snappy cannot make a bomb small enough for the default.
	topic := probe.Dial(t, p.addr).CreateTopic(1, probe.Settings{"max.message.bytes": "4000000"})
	zeros := []probe.Record{{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 35*megabyte)}}
	var bombers sync.WaitGroup
	for magic, version := range []int16{0, 2, 7} {
		for _, codec := range probe.Codecs(int8(magic))[1:] {
			what := fmt.Sprintf("a %v bomb of format %d", codec, magic)
			frame := frameOf(version, probe.ProduceRequest(1, topic, probe.Encode(int8(magic), codec, zeros)))
			for range 8 {
				bombers.Go(func() {
					answer, response := p.outcome(t, what, frame), kmsg.ProduceResponse{Version: version}
					if answer == nil || response.ReadFrom(answer[4:]) != nil || response.Topics[0].Partitions[0].ErrorCode != kerr.MessageTooLarge.Code {
						t.Errorf("%s was answered with %+v", what, response)
					}
				})
			}
		}
	}
	bombers.Wait()
}

// openSessions has many consumers open a large fetch session, read its answer and stay.
func openSessions(t *testing.T, p *process) {
	request := probe.FetchRequest("absent", make([]int64, 20_000)...)
	request.SessionEpoch = 0
	frame := frameOf(probe.FetchVersion, request)
	for range 40 {
		conn, err := p.dialSmall()
		probe.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, err = exchange(conn, frame)
		probe.Must(t, err)
	}
	p.expectInLog(t, 0, "max.incremental.fetch.session.partitions")
}

func speakOtherProtocols(t *testing.T, p *process) {
	for range 200 {
		if p.outcome(t, "HTTP", []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")) != nil {
			t.Fatal("HTTP was answered")
		}
		if _, err := tls.DialWithDialer(&net.Dialer{Timeout: longStall}, "tcp", p.addr, nil); err == nil || os.IsTimeout(err) {
			t.Fatalf("a TLS client got %v", err)
		}
	}
	p.expectInLog(t, 0, "speaks HTTP")
	p.expectInLog(t, 0, "speaks TLS")
}
