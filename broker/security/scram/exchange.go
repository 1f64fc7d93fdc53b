package scram

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"gregor/broker/security"
)

// Exchange is one attempt to log in. Its errors quote nothing that the client sent.
//
// It does not use xdg-go/scram's server, which refuses the nonce that librdkafka
// sends, and gives an unknown user away after the first message.
type Exchange struct {
	mechanism *Mechanism
	store     *Store
	decoyKey  []byte

	user       string
	nonce      string
	transcript string // of the first round, which the proof signs
}

// NewExchange begins an attempt. The salts shown for unknown users come from
// decoyKey, which should be the same on every broker and unknown to strangers.
func (m *Mechanism) NewExchange(store *Store, decoyKey []byte) *Exchange {
	return &Exchange{mechanism: m, store: store, decoyKey: decoyKey}
}

// User returns the name that the client has claimed, if any.
func (e *Exchange) User() string { return e.user }

// Step answers the client's next message. Once done, the client has proved to be User.
func (e *Exchange) Step(message []byte) (answer []byte, done bool, err error) {
	if e.transcript == "" {
		answer, err = e.challenge(string(message))
		return answer, false, err
	}
	answer, err = e.verify(string(message))
	return answer, err == nil, err
}

// challenge answers "n,[a=identity],n=user,r=nonce[,extension...]".
func (e *Exchange) challenge(message string) ([]byte, error) {
	malformed := errors.New("the first SCRAM message is malformed")
	fields := strings.Split(message, ",")
	if len(fields) < 4 {
		return nil, malformed
	}
	binding, identity, bare, extensions := fields[0], fields[1], fields[2:], fields[4:]
	user, hasUser := parseName(bare[0], "n=")
	nonce, hasNonce := strings.CutPrefix(bare[1], "r=")
	if !hasUser || !hasNonce || !isNonce(nonce) {
		return nil, malformed
	}
	e.user = user
	switch actAs, _ := parseName(identity, "a="); {
	case binding != "n" && binding != "y":
		return nil, errors.New("channel binding is not supported")
	case identity != "" && actAs != user:
		return nil, security.ErrOtherIdentity
	case slices.ContainsFunc(extensions, func(x string) bool { return strings.EqualFold(x, "tokenauth=true") }):
		return nil, errors.New("delegation tokens are not supported")
	}
	c, _ := e.credential()
	e.nonce = nonce + rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", e.nonce, toBase64(c.Salt), c.Iterations)
	e.transcript = strings.Join(bare, ",") + "," + challenge
	return []byte(challenge), nil
}

// verify answers "c=binding,r=nonce[,extension...],p=proof". Like Kafka it does not
// compare the binding, since the header that it repeats can ask for nothing.
func (e *Exchange) verify(message string) ([]byte, error) {
	m := e.mechanism
	signed, encodedProof, _ := strings.Cut(message, ",p=")
	fields, proof := strings.Split(signed, ","), fromBase64(encodedProof)
	if len(fields) < 2 || !strings.HasPrefix(fields[0], "c=") || !strings.HasPrefix(fields[1], "r=") || len(proof) != m.size() {
		return nil, errors.New("the final SCRAM message is malformed")
	}
	// Before 2.6.1, librdkafka puts its own part of the nonce in front once more.
	if !strings.HasSuffix(fields[1], e.nonce) {
		return nil, errors.New("the final SCRAM message has another exchange's nonce")
	}
	// Looked up again, so that an exchange held open does not outlive a change of password.
	c, known := e.credential()
	transcript := e.transcript + "," + signed
	clientKey := m.sign(c.StoredKey, transcript)
	subtle.XORBytes(clientKey, clientKey, proof)
	switch proved := hmac.Equal(m.digest(clientKey), c.StoredKey); {
	case !known:
		return nil, security.ErrUnknownUser
	case !proved:
		return nil, security.ErrWrongPassword
	}
	return []byte("v=" + toBase64(m.sign(c.ServerKey, transcript))), nil
}

// credential returns the user's, or else a decoy that is the same each time. Both take the same work.
func (e *Exchange) credential() (c Credential, known bool) {
	key := e.mechanism.sign(e.decoyKey, e.user)
	decoy := Credential{Salt: saltFrom(key), StoredKey: key, Iterations: DefaultIterations}
	if c, known = e.store.lookup(e.user, e.mechanism); known {
		return c, true
	}
	return decoy, false
}

var unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=")

// parseName reads an attribute that holds a name, in which every '=' must start an escape.
func parseName(field, attribute string) (string, bool) {
	name, ok := strings.CutPrefix(field, attribute)
	escapes := strings.Count(name, "=2C") + strings.Count(name, "=3D")
	if !ok || name == "" || !utf8.ValidString(name) || strings.Contains(name, "\x00") || strings.Count(name, "=") != escapes {
		return "", false
	}
	return unescapeName.Replace(name), true
}

func isNonce(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}
