package probe

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn is a socket to a broker. Any number of requests may be in flight, and
// every response is checked for its order and for spare bytes.
type Conn struct {
	t             *testing.T
	socket        net.Conn
	correlationID int32
}

// Dial connects to the broker until the test ends.
func (b Broker) Dial(t *testing.T) *Conn {
	t.Helper()
	return Dial(t, b.Addr())
}

// Dial connects to a listener until the test ends.
func Dial(t *testing.T, address string) *Conn {
	t.Helper()
	socket, err := net.DialTimeout("tcp", address, Patience)
	Must(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	return &Conn{t: t, socket: socket}
}

// Call is a framed request and what its response must look like.
type Call struct {
	Frame         []byte
	CorrelationID int32
	Response      kmsg.Response
}

// Prepare frames a request under the next correlation id without sending it.
func (c *Conn) Prepare(version int16, request kmsg.Request) Call {
	c.correlationID++
	request.SetVersion(version)
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("probe"))
	return Call{formatter.AppendRequest(nil, request, c.correlationID), c.correlationID, request.ResponseKind()}
}

// Write sends bytes as they are.
func (c *Conn) Write(data []byte) {
	c.t.Helper()
	Must(c.t, c.socket.SetWriteDeadline(time.Now().Add(Patience)))
	_, err := c.socket.Write(data)
	Must(c.t, err)
}

// Send sends a request and leaves its response to Receive.
func (c *Conn) Send(version int16, request kmsg.Request) Call {
	c.t.Helper()
	call := c.Prepare(version, request)
	c.Write(call.Frame)
	return call
}

// Receive reads the next response, which must be the one to call.
func (c *Conn) Receive(call Call) kmsg.Response {
	c.t.Helper()
	response := call.Response
	name, version := kmsg.NameForKey(response.Key()), response.GetVersion()
	frame, err := c.readFrame()
	if err != nil {
		c.t.Fatalf("no response to %s v%d: %v", name, version, err)
	}
	r := kbin.Reader{Src: frame}
	if id := r.Int32(); id != call.CorrelationID {
		c.t.Fatalf("%s v%d: got correlation id %d, want %d", name, version, id, call.CorrelationID)
	}
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&r)
	}
	if err := response.ReadFrom(r.Src); err != nil {
		c.t.Fatalf("%s v%d: %v in % .200x", name, version, err, r.Src)
	}
	// kmsg ignores spare bytes, but cannot write them back.
	if again := response.AppendTo(nil); !bytes.Equal(again, r.Src) {
		c.t.Fatalf("%s v%d: a body of %d bytes encodes again as %d:\n% .200x\n% .200x", name, version, len(r.Src), len(again), r.Src, again)
	}
	return response
}

func (c *Conn) readFrame() ([]byte, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.socket, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	var frame bytes.Buffer
	_, err := io.CopyN(&frame, c.socket, int64(size))
	return frame.Bytes(), err
}

// Ask sends a request and waits for its response.
func Ask[R kmsg.Response](c *Conn, version int16, request kmsg.Request) R {
	c.t.Helper()
	return c.Receive(c.Send(version, request)).(R)
}

// ExpectSilence ends the test if the broker answers or hangs up in the next
// moment. A slow machine can hide a fault from it, but never invent one.
func (c *Conn) ExpectSilence() {
	c.t.Helper()
	if n, err := c.readByte(100 * time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("want the broker to wait, but read %d bytes and error %v", n, err)
	}
}

// ExpectHangUp ends the test unless the broker closes the connection without another byte.
func (c *Conn) ExpectHangUp() {
	c.t.Helper()
	if n, err := c.readByte(Patience); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		c.t.Fatalf("want the broker to hang up, but read %d bytes and error %v", n, err)
	}
}

func (c *Conn) readByte(wait time.Duration) (int, error) {
	if err := c.socket.SetReadDeadline(time.Now().Add(wait)); err != nil {
		return 0, err
	}
	return c.socket.Read(make([]byte, 1))
}
