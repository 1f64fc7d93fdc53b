package embedded_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

// The protocol's numbers, spelled out apart from the server's.
const (
	opCreate, opDelete, opExists, opGetData, opSetData = 1, 2, 3, 4, 5
	opGetACL, opSetACL, opSync                         = 6, 7, 9
	opGetChildren, opPing, opCheck, opMulti, opCreate2 = 8, 11, 13, 14, 15
	opAuth, opSetWatches, opClose                      = 100, 101, -11

	marshallingError, unimplemented, badArguments = -5, -6, -8
	noNode, noAuth, nodeExists, authFailed        = -101, -102, -110, -115

	eventXid      = -1
	statBytes     = 68
	maxFrameBytes = 1<<20 - 1
)

// encoded is a piece of a message that needs no more encoding.
type encoded []byte

var openOnWire = jute(1, 31, "world", "anyone")

// jute encodes fields, taking an int for 32 bits.
func jute(fields ...any) encoded {
	var b []byte
	for _, field := range fields {
		switch v := field.(type) {
		case encoded:
			b = append(b, v...)
		case string:
			b = append(append(b, jute(len(v))...), v...)
		case int:
			b = binary.BigEndian.AppendUint32(b, uint32(v))
		default:
			var err error
			if b, err = binary.Append(b, binary.BigEndian, v); err != nil {
				panic(err)
			}
		}
	}
	return b
}

func createRequest(path string, flags int) encoded {
	return jute(opCreate, path, "", openOnWire, flags)
}

// wire is a client that sends what go-zookeeper cannot, or would not.
type wire struct {
	net.Conn
	t testing.TB
}

func newWire(t testing.TB, conn net.Conn) wire {
	t.Cleanup(func() { _ = conn.Close() })
	return wire{conn, t}
}

func dial(t testing.TB, addr string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return newWire(t, conn)
}

func dialSession(t testing.TB, addr string) wire {
	t.Helper()
	w := dial(t, addr)
	w.handshake(lease{Millis: 30_000})
	return w
}

func (w wire) send(fields ...any) {
	w.t.Helper()
	_, err := w.Write(jute(string(jute(fields...))))
	must(w.t, err)
}

func (w wire) frame() []byte {
	w.t.Helper()
	var size uint32
	must(w.t, binary.Read(w, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(w, frame)
	must(w.t, err)
	return frame
}

// lease is a connect response.
type lease struct {
	Protocol, Millis int32
	ID               int64
	_                int32
	Password         [16]byte
}

func connectRequest(seenZxid int64, asked lease) encoded {
	return jute(0, seenZxid, asked.Millis, asked.ID, string(asked.Password[:]))
}

func (w wire) handshake(asked lease) lease {
	w.t.Helper()
	w.send(connectRequest(0, asked))
	return w.lease()
}

func (w wire) lease() (granted lease) {
	w.t.Helper()
	_, err := binary.Decode(w.frame(), binary.BigEndian, &granted)
	must(w.t, err)
	return granted
}

type replyHeader struct {
	Xid  int32
	Zxid int64
	Code int32
}

type reply struct {
	replyHeader
	body []byte
}

func (w wire) reply() (r reply) {
	w.t.Helper()
	frame := w.frame()
	n, err := binary.Decode(frame, binary.BigEndian, &r.replyHeader)
	must(w.t, err)
	r.body = frame[n:]
	return r
}

// call sends a request and checks the code of its reply.
func (w wire) call(wantCode int32, fields ...any) reply {
	w.t.Helper()
	w.send(7, jute(fields...))
	r := w.reply()
	if r.Xid != 7 || r.Code != wantCode {
		w.t.Fatalf("request %.80q: got xid %d and code %d, want 7 and %d", jute(fields...), r.Xid, r.Code, wantCode)
	}
	return r
}

func (w wire) wantEvent(kind int, path string) {
	w.t.Helper()
	const connected = 3
	if r := w.reply(); r.Xid != eventXid || !bytes.Equal(r.body, jute(kind, connected, path)) {
		w.t.Fatalf("got %+v, want event %d on %s", r, kind, path)
	}
}

func (w wire) wantClosed() {
	w.t.Helper()
	if rest, err := io.ReadAll(w); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("read %q, %v; want a closed connection", rest, err)
	}
}
