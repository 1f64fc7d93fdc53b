package protocol

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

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
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	request.SetVersion(version)
	response, err := c.roundTrip(request)
	if err != nil {
		_ = c.Close()
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, fmt.Errorf("%s to %s: %w", kmsg.NameForKey(request.Key()), c.conn.RemoteAddr(), err)
	}
	return response, nil
}

func (c *Conn) roundTrip(request kmsg.Request) (kmsg.Response, error) {
	c.correlationID++
	if _, err := c.conn.Write(c.formatter.AppendRequest(nil, request, c.correlationID)); err != nil {
		return nil, err
	}
	var head [SizeBytes + 4]byte
	if _, err := io.ReadFull(c.conn, head[:]); err != nil {
		return nil, err
	}
	if int32(binary.BigEndian.Uint32(head[SizeBytes:])) != c.correlationID {
		return nil, errors.New("the answer does not match the request")
	}
	// The buffer grows as bytes arrive, whatever size the peer claims.
	var body bytes.Buffer
	if _, err := io.CopyN(&body, c.conn, int64(binary.BigEndian.Uint32(head[:]))-4); err != nil {
		return nil, err
	}
	response := request.ResponseKind()
	r := kbin.Reader{Src: body.Bytes()}
	if hasHeaderTags(response) {
		skipTags(&r)
	}
	return response, response.ReadFrom(r.Src)
}

// Close closes the connection and fails a request in progress.
func (c *Conn) Close() error { return c.conn.Close() }
