package network

import (
	"cmp"
	"crypto/tls"
	"errors"

	"gregor/protocol"
)

// foreignError says which other protocol a client spoke.
type foreignError string

func (e foreignError) Error() string { return string(e) }

// explain replaces the error for a first frame that is really another protocol's greeting.
func (c *Conn) explain(err error) error {
	switch foreign := protocol.Foreign(c.buffer[:c.end]); {
	case c.spoke || foreign == "":
		return err
	case foreign == "TLS":
		return foreignError("the client speaks TLS to listener " + c.Listener + ", which is plaintext: set its security.protocol to PLAINTEXT or SASL_PLAINTEXT")
	default:
		return foreignError("the client speaks " + foreign + " to listener " + c.Listener + ", which serves Kafka's protocol")
	}
}

// explainHandshake replaces the error for a client that does not speak TLS at all.
func (c *Conn) explainHandshake(err error) error {
	if record, ok := errors.AsType[tls.RecordHeaderError](err); ok && record.Conn != nil {
		foreign := cmp.Or(protocol.Foreign(record.RecordHeader[:]), "plaintext")
		return foreignError("the client speaks " + foreign + " to listener " + c.Listener + ", which expects TLS: set its security.protocol to SSL or SASL_SSL")
	}
	return err
}
