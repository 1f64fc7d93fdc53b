// Package sasl logs clients in with PLAIN or SCRAM, and logs brokers and tools in as clients.
package sasl

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"slices"
	"strings"

	"gregor/broker/security"
	"gregor/broker/security/scram"
	"gregor/conf"
)

// Exchange is the server's side of one attempt to log in.
type Exchange interface {
	// Step answers the client's next token. Once done, the client has proved to be
	// User. An error ends the attempt, and quotes nothing from the token.
	Step(token []byte) (answer []byte, done bool, err error)
	// User returns the name that the client has claimed, if any.
	User() string
}

// Begin returns an attempt on a listener, or nil if that does not offer the mechanism.
// For decoyKey, see [scram.Mechanism.NewExchange].
func Begin(mechanism string, listener conf.SASLListener, credentials *scram.Store, decoyKey string) Exchange {
	switch {
	case !slices.Contains(listener.Mechanisms, mechanism):
		return nil
	case mechanism == conf.Plain:
		return &plainExchange{passwords: listener.PlainPasswords}
	}
	return scram.Named(mechanism).NewExchange(credentials, []byte(decoyKey))
}

// plainExchange is PLAIN (RFC 4616).
type plainExchange struct {
	passwords map[string]string
	user      string
}

func (e *plainExchange) User() string { return e.user }

func (e *plainExchange) Step(token []byte) (answer []byte, done bool, err error) {
	fields := strings.Split(string(token), "\x00")
	if len(fields) != 3 {
		return nil, false, errors.New("a PLAIN token is an authorization id, a user name and a password, with NUL between")
	}
	actAs, password := fields[0], fields[2]
	e.user = fields[1]
	expected, known := e.passwords[e.user]
	// Digests are compared, so that the time taken does not tell the password's length.
	got, want := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(expected))
	switch matches := subtle.ConstantTimeCompare(got[:], want[:]) == 1; {
	case e.user == "" || password == "":
		return nil, false, errors.New("the user name or the password is empty")
	case actAs != "" && actAs != e.user:
		return nil, false, security.ErrOtherIdentity
	case !known:
		return nil, false, security.ErrUnknownUser
	case !matches:
		return nil, false, security.ErrWrongPassword
	}
	return nil, true, nil
}
