package api

// Unlike Kafka, a request out of turn during a login closes the connection without an
// answer, and a client may send ApiVersions, or log in again, as often as it likes.

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"gregor/broker/network"
	"gregor/broker/security"
	"gregor/broker/security/sasl"
	"gregor/broker/security/scram"
	"gregor/protocol"
)

// Logins is what a Server needs for SASL.
type Logins struct {
	Credentials *scram.Store
	// failureLog is apart from other warnings, so that neither kind can crowd out the other.
	failureLog *rate.Limiter
}

// NewLogins returns Logins without any SCRAM user.
func NewLogins() Logins {
	return Logins{Credentials: scram.NewStore(), failureLog: rate.NewLimiter(1, 20)}
}

// login is a connection's SASL state.
type login struct {
	exchange  sasl.Exchange // from a handshake until its last token
	mechanism string
	completed bool      // at least once
	expires   time.Time // zero for never
}

// errLoginFailed closes a connection without another line in the log.
var errLoginFailed = fmt.Errorf("the login failed: %w", io.EOF)

var saslHandlers = family{
	kmsg.SASLHandshake:    closing((*session).saslHandshake),
	kmsg.SASLAuthenticate: closing((*session).saslAuthenticate),
}

// closing is fallible for a function whose response is sent even if it fails.
func closing[Request kmsg.Request, Response kmsg.Response](answer func(*session, Request, Response) error) handler {
	return func(s *session, raw protocol.Request) error {
		var failure error
		err := plain(func(s *session, request Request, response Response) { failure = answer(s, request, response) })(s, raw)
		return errors.Join(err, failure)
	}
}

// requireLogin refuses, and so closes the connection on, a request that the client may not send before it logs in.
func (s *session) requireLogin(request protocol.Request) error {
	switch key := request.API.Key; {
	case s.login.exchange != nil:
		if key != kmsg.SASLAuthenticate {
			return fmt.Errorf("%v came in the middle of a SASL login", request)
		}
	case key == kmsg.SASLHandshake:
	case s.conn.Stage() != network.Authenticated:
		if key != kmsg.ApiVersions {
			return fmt.Errorf("%v came before a SASL login; the client's security.protocol does not match the listener %s", request, s.conn.Listener)
		}
	case !s.login.expires.IsZero() && time.Now().After(s.login.expires):
		return fmt.Errorf("the login of %.100q is older than connections.max.reauth.ms", s.client.Principal.Name())
	}
	return nil
}

func (s *session) saslHandshake(request *kmsg.SASLHandshakeRequest, response *kmsg.SASLHandshakeResponse) error {
	if s.conn.Stage() == network.Authenticated && s.login.expires.IsZero() {
		// The listener has no SASL, or its logins last for ever.
		response.ErrorCode = int16(protocol.IllegalSASLState)
		return nil
	}
	listener := s.Settings.SASL.Listeners[s.conn.Listener]
	if s.login.completed {
		listener.Mechanisms = []string{s.login.mechanism}
	}
	response.SupportedMechanisms = listener.Mechanisms
	// All brokers know the cluster's id, and a client learns it only once it is let in.
	exchange := sasl.Begin(request.Mechanism, listener, s.Credentials, s.ClusterID)
	if exchange == nil {
		response.ErrorCode = int16(protocol.UnsupportedSASLMechanism)
		return s.failLogin(fmt.Errorf("the mechanism %.40q is not among %v", request.Mechanism, listener.Mechanisms))
	}
	s.login.exchange, s.login.mechanism = exchange, request.Mechanism
	if request.Version == 0 {
		s.conn.SetStage(network.BareTokens)
	} else {
		s.conn.SetStage(network.Authenticating)
	}
	return nil
}

func (s *session) saslAuthenticate(request *kmsg.SASLAuthenticateRequest, response *kmsg.SASLAuthenticateResponse) error {
	if s.login.exchange == nil {
		response.ErrorCode, response.ErrorMessage = int16(protocol.IllegalSASLState), new("no SASL login is under way on this connection")
		return nil
	}
	answer, err := s.stepLogin(request.SASLAuthBytes)
	if err != nil {
		reason := err.Error()
		if errors.Is(err, security.ErrUnknownUser) || errors.Is(err, security.ErrWrongPassword) {
			reason = "wrong user name or password"
		}
		response.ErrorCode, response.ErrorMessage = int16(protocol.SASLAuthenticationFailed), new("Authentication failed: "+reason)
		return s.failLogin(err)
	}
	if response.SASLAuthBytes = answer; s.login.exchange == nil {
		response.SessionLifetimeMillis = s.sessionLifetime().Milliseconds()
	}
	return nil
}

// bareToken is saslAuthenticate after version 0 of the handshake, which has no way to tell of a failure.
func (s *session) bareToken(token []byte) error {
	answer, err := s.stepLogin(token)
	if err != nil {
		return s.failLogin(err)
	}
	s.conn.WriteToken(answer)
	return nil
}

// stepLogin answers a token, and lets the client in if that was its last.
func (s *session) stepLogin(token []byte) ([]byte, error) {
	answer, done, err := s.login.exchange.Step(token)
	if err != nil || !done {
		return answer, err
	}
	principal := security.User(s.login.exchange.User())
	if s.login.completed && principal != s.client.Principal {
		return nil, errors.New("a connection cannot change its user")
	}
	s.client.Principal, s.login.exchange, s.login.completed = principal, nil, true
	if lifetime := s.sessionLifetime(); lifetime > 0 {
		s.login.expires = time.Now().Add(lifetime)
	}
	s.conn.SetStage(network.Authenticated)
	return answer, nil
}

func (s *session) sessionLifetime() time.Duration {
	return s.Settings.SASL.Listeners[s.conn.Listener].SessionLifetimes[s.login.mechanism]
}

// failLogin logs why, and makes the client wait before it can learn of the failure.
func (s *session) failLogin(cause error) error {
	if s.failureLog.Allow() {
		entry := s.Logger.WithField("client", s.client.Host).WithField("listener", s.conn.Listener).WithError(cause)
		if exchange := s.login.exchange; exchange != nil && exchange.User() != "" {
			entry.Warnf("Refused a login as %.100q with %s", exchange.User(), s.login.mechanism)
		} else {
			entry.Warn("Refused a login")
		}
	}
	select {
	case <-time.After(s.Settings.SASL.FailureDelay):
	case <-s.ctx.Done():
	}
	return errLoginFailed
}
