package api

import (
	"errors"

	"gregor/broker/network"
	"gregor/protocol"
)

// Logins is what a Server needs for SASL.
type Logins struct{}

// login is a connection's SASL state.
type login struct{}

var saslHandlers = family{}

// requireLogin refuses, and so closes the connection on, a request that the client may not send before it logs in.
func (s *session) requireLogin(protocol.Request) error {
	if s.conn.Stage() != network.Authenticated {
		return errors.New("the client has not logged in")
	}
	return nil
}

func (*session) bareToken([]byte) error { return errors.ErrUnsupported }
