package protocol

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn is a connection to a broker that carries one request at a time. After
// any error it is closed, since its place in the stream is unknown.
type Conn struct {
	conn          net.Conn
	formatter     *kmsg.RequestFormatter
	correlationID int32
}

// NewConn takes over conn, which is already authenticated if it needs to be.
func NewConn(conn net.Conn, clientID string) *Conn {
	return &Conn{conn: conn, formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))}
}

// Request sends request at the highest version that Gregor serves and waits for the answer.
func (c *Conn) Request(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	api := LookupAPI(kmsg.Key(request.Key()))
	if api == nil {
		return nil, fmt.Errorf("brokers do not serve %s", kmsg.NameForKey(request.Key()))
	}
	return c.RequestAt(ctx, api.MaxVersion, request)
}

// RequestAt is Request at a version of the caller's choice.
func (c *Conn) RequestAt(ctx context.Context, version int16, request kmsg.Request) (kmsg.Response, error) {
	return c.RequestInto(ctx, version, request, new([]byte))
}

// RequestInto is RequestAt with the response read into buffer, which its byte fields then alias.
func (c *Conn) RequestInto(ctx context.Context, version int16, request kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	request.SetVersion(version)
	response, err := c.roundTrip(request, buffer)
	if err != nil {
		_ = c.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("%s to %s: %w", kmsg.NameForKey(request.Key()), c.conn.RemoteAddr(), err)
	}
	return response, nil
}

func (c *Conn) roundTrip(request kmsg.Request, buffer *[]byte) (kmsg.Response, error) {
	c.correlationID++
	b := c.formatter.AppendRequest((*buffer)[:0], request, c.correlationID)
	if _, err := c.conn.Write(b); err != nil {
		return nil, err
	}
	const headBytes = SizeBytes + 4
	b = b[:0]
	for length := headBytes; len(b) < length; {
		// The buffer grows as bytes arrive, whatever size the peer claims.
		b = slices.Grow(b, min(length-len(b), max(3*len(b), 4<<10)))
		n, err := c.conn.Read(b[len(b):cap(b)])
		if b = b[:len(b)+n]; n == 0 && err != nil {
			return nil, err
		}
		if len(b) >= headBytes {
			length = SizeBytes + int(binary.BigEndian.Uint32(b))
			if int32(binary.BigEndian.Uint32(b[SizeBytes:])) != c.correlationID || len(b) > length {
				return nil, errors.New("the answer does not match the request")
			}
		}
	}
	*buffer = b
	response := request.ResponseKind()
	r := kbin.Reader{Src: b[headBytes:]}
	if hasHeaderTags(response) {
		skipTags(&r)
	}
	return response, response.ReadFrom(r.Src)
}

// Close closes the connection and fails a request in progress.
func (c *Conn) Close() error { return c.conn.Close() }
