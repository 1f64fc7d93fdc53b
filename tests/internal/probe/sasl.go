package probe

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/xdg-go/scram"
)

// Handshake names a mechanism, which the broker must accept.
func (c *Conn) Handshake(version int16, mechanism string) {
	c.t.Helper()
	Code(c.t, "SaslHandshake", Ask[*kmsg.SASLHandshakeResponse](c, version, &kmsg.SASLHandshakeRequest{Mechanism: mechanism}).ErrorCode, nil)
}

// TryLogIn shakes hands, and returns the last response to SaslAuthenticate at this version.
func (c *Conn) TryLogIn(version int16, mechanism sasl.Mechanism) *kmsg.SASLAuthenticateResponse {
	c.t.Helper()
	c.Handshake(1, mechanism.Name())
	session, token, err := mechanism.Authenticate(c.t.Context(), "")
	for done := false; ; {
		Must(c.t, err)
		response := Ask[*kmsg.SASLAuthenticateResponse](c, version, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: token})
		if response.ErrorCode != 0 {
			return response
		}
		if done, token, err = session.Challenge(response.SASLAuthBytes); done {
			return response
		}
	}
}

// SendToken sends a frame without a header, as follows version 0 of the handshake.
func (c *Conn) SendToken(token []byte) {
	c.t.Helper()
	c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
}

// ReceiveToken reads such a frame.
func (c *Conn) ReceiveToken() []byte {
	c.t.Helper()
	token, err := c.readFrame()
	Must(c.t, err)
	return token
}

// SaramaSCRAM is the SCRAM client that either sarama leaves to its user.
type SaramaSCRAM struct {
	Mechanism string
	*scram.ClientConversation
}

// Begin implements sarama.SCRAMClient.
func (s *SaramaSCRAM) Begin(user, password, authorizationID string) error {
	hash := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}[s.Mechanism]
	client, err := hash.NewClient(user, password, authorizationID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}
