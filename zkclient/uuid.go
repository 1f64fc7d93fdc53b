package zkclient

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
)

// UUID identifies a cluster, a topic or a disk. The zero value means "none".
type UUID [16]byte

// NewUUID returns a random version 4 UUID. Like Kafka's, its text never starts
// with a dash, which a command line would take for a flag.
func NewUUID() UUID {
	for {
		var id UUID
		_, _ = rand.Read(id[:]) // crypto/rand never fails
		id[6] = id[6]&0x0f | 0x40
		id[8] = id[8]&0x3f | 0x80
		if id.String()[0] != '-' {
			return id
		}
	}
}

// ParseUUID reads the form that String writes.
func ParseUUID(text string) (UUID, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != len(UUID{}) {
		return UUID{}, fmt.Errorf("%q is not an id: expected 22 characters of URL-safe base64", text)
	}
	return UUID(raw), nil
}

// IsZero reports whether the id is absent.
func (id UUID) IsZero() bool { return id == UUID{} }

// String returns Kafka's form: URL-safe base64 without padding.
func (id UUID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// MarshalText implements encoding.TextMarshaler.
func (id UUID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (id *UUID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseUUID(string(text))
	return err
}
