package sasl

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	kgosasl "github.com/twmb/franz-go/pkg/sasl"
	kgoplain "github.com/twmb/franz-go/pkg/sasl/plain"
	kgoscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"gregor/conf"
	"gregor/protocol"
)

// Mechanism returns what a franz-go client logs in with.
func Mechanism(login conf.Login) kgosasl.Mechanism {
	switch salted := (kgoscram.Auth{User: login.Username, Pass: login.Password}); login.Mechanism {
	case conf.ScramSHA256:
		return salted.AsSha256Mechanism()
	case conf.ScramSHA512:
		return salted.AsSha512Mechanism()
	}
	return kgoplain.Auth{User: login.Username, Pass: login.Password}.AsMechanism()
}

// Authenticate logs in on a new connection to a broker, and closes it if that fails.
//
// The connection that it returns logs in again whenever the broker's limit on sessions
// requires. It must carry one request at a time, each in one write, as a [protocol.Conn] does.
func Authenticate(ctx context.Context, conn net.Conn, login conf.Login) (net.Conn, error) {
	c := &renewingConn{Conn: conn, login: login}
	if err := c.logIn(ctx); err != nil {
		return nil, err
	}
	if c.renewAt.IsZero() {
		return conn, nil
	}
	return c, nil
}

type renewingConn struct {
	net.Conn
	login   conf.Login
	renewAt time.Time // zero if the session never ends
}

func (c *renewingConn) Write(request []byte) (int, error) {
	if !c.renewAt.IsZero() && time.Now().After(c.renewAt) {
		// The writer gives up by closing the connection, which ends this too.
		if err := c.logIn(context.Background()); err != nil {
			return 0, err
		}
	}
	return c.Conn.Write(request)
}

func (c *renewingConn) logIn(ctx context.Context) error {
	began := time.Now()
	lifetime, err := converse(ctx, protocol.NewConn(c.Conn, "gregor"), Mechanism(c.login))
	if err != nil {
		_ = c.Close()
		return fmt.Errorf("cannot log in to %s as %v: %w", c.RemoteAddr(), c.login, err)
	}
	if c.renewAt = (time.Time{}); lifetime > 0 {
		c.renewAt = began.Add(lifetime / 2)
	}
	return nil
}

// converse runs a mechanism to its end, and returns how long the session lasts, or 0 for ever.
func converse(ctx context.Context, conn *protocol.Conn, mechanism kgosasl.Mechanism) (time.Duration, error) {
	response, err := conn.RequestAt(ctx, 1, &kmsg.SASLHandshakeRequest{Mechanism: mechanism.Name()})
	if err != nil {
		return 0, err
	}
	if handshake := response.(*kmsg.SASLHandshakeResponse); handshake.ErrorCode != 0 {
		return 0, fmt.Errorf("%w: the listener's mechanisms are %q", protocol.Code(handshake.ErrorCode), strings.Join(handshake.SupportedMechanisms, ","))
	}
	session, token, err := mechanism.Authenticate(ctx, "")
	for err == nil {
		if response, err = conn.RequestAt(ctx, 1, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token}); err != nil {
			break
		}
		answer := response.(*kmsg.SASLAuthenticateResponse)
		if err = protocol.ErrorFor(answer.ErrorCode); err != nil {
			if answer.ErrorMessage != nil {
				err = fmt.Errorf("%w: %.200q", err, *answer.ErrorMessage)
			}
			break
		}
		var done bool
		if done, token, err = session.Challenge(answer.SASLAuthBytes); done && err == nil {
			return time.Duration(answer.SessionLifetimeMillis) * time.Millisecond, nil
		}
	}
	return 0, err
}
