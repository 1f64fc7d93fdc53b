package embedded_test

import (
	"encoding/binary"
	"io"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"gregor/zkclient/embedded"
)

// FuzzWire sends frames, with or without a session first. Whatever they are, each reply is a whole
// frame, another client is still served, and what was stored is a tree that the next start takes.
func FuzzWire(f *testing.F) {
	const opGetACL, opSetACL, opSync = 6, 7, 9
	frames := func(requests ...encoded) (stream []byte) {
		for xid, request := range requests {
			stream = append(stream, jute(string(jute(xid+1, request)))...)
		}
		return stream
	}
	f.Add(true, frames(createRequest("/a", 0), createRequest("/a/b", 3), jute(opGetChildren, "/a", true), jute(opSetData, "/a", "x", -1), jute(opClose)))
	f.Add(true, frames(jute(opExists, "/a", true), jute(opMulti, opCreate, false, -1, "/a", "", openOnWire, 1, opCheck, false, -1, "/a", 0, opDelete, false, -1, "/a", -1, -1, true, -1)))
	f.Add(true, frames(jute(opAuth, 0, "digest", "user:secret"), jute(opCreate2, "/a", "", 1, 31, "auth", "", 0), jute(opGetACL, "/a"), jute(opSetACL, "/a", 1, 1, "ip", "10.0.0.0/8", -1)))
	f.Add(true, frames(jute(opSetWatches, int64(0), 1, "/a", 1, "/b", 1, "/"), jute(opSync, "/"), jute(opGetData, "/", true), jute(opPing)))
	f.Add(false, []byte(jute(string(connectRequest(0, lease{Millis: 1000})))))
	f.Fuzz(func(t *testing.T, inSession bool, stream []byte) {
		logger, logged := logtest.NewNullLogger()
		logger.SetLevel(logrus.ErrorLevel) // which is how a panic is told
		simulate(t, embedded.Config{MaxSessionTimeout: time.Minute, Logger: logger}, func(t *testing.T, s *simulation) {
			w := s.dial()
			if inSession {
				w.handshake(lease{Millis: 30_000})
			}
			answered := make(chan []byte, 1)
			go func() {
				replies, _ := io.ReadAll(w)
				answered <- replies
			}()
			go func() { _, _ = w.Write(stream) }()
			synctest.Wait()
			_ = w.Close()
			for replies := <-answered; inSession && len(replies) > 0; {
				if len(replies) < 4 || int(binary.BigEndian.Uint32(replies)) > len(replies)-4 {
					t.Fatalf("%x is not a whole frame", replies)
				}
				replies = replies[4+binary.BigEndian.Uint32(replies):]
			}
			other, _ := s.session(time.Second)
			other.send(-2, opPing)
			other.frame()

			must(t, s.Close())
			s.start()
			time.Sleep(2 * time.Minute) // Every session expires, and takes its nodes.
			synctest.Wait()
			must(t, s.Close())
			for key := range maps.Keys(s.store.records) {
				parent := key[:max(strings.LastIndex(key, "/"), 0)]
				if _, stored := s.store.records[parent]; !stored && parent != "" && parent != "/zookeeper" {
					t.Fatalf("the store has %q without its parent, or a session that never ends", key)
				}
			}
		})
		if entry := logged.LastEntry(); entry != nil {
			t.Fatal(entry.Message, entry.Data)
		}
	})
}
