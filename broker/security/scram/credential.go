// Package scram is the server's side of SCRAM (RFC 5802) as Kafka speaks it, and
// the credentials that Kafka keeps for it in a user's settings.
//
// As in Kafka, names and passwords are taken as their UTF-8 bytes, without SASLprep.
package scram

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"math/big"
	"strconv"
	"strings"
)

// Kafka's bounds on the iterations of a new credential.
const (
	MinIterations     = 4096
	MaxIterations     = 16384
	DefaultIterations = MinIterations
)

// Mechanism is SCRAM with one hash function.
type Mechanism struct {
	Name string // in SASL, and as a key of a user's settings
	Code int8   // in the admin requests
	hash func() hash.Hash
}

// Kafka's mechanisms.
var (
	SHA256     = &Mechanism{"SCRAM-SHA-256", 1, sha256.New}
	SHA512     = &Mechanism{"SCRAM-SHA-512", 2, sha512.New}
	Mechanisms = []*Mechanism{SHA256, SHA512}
)

// Named returns the mechanism with exactly this name, or nil.
func Named(name string) *Mechanism {
	for _, m := range Mechanisms {
		if m.Name == name {
			return m
		}
	}
	return nil
}

// Numbered returns the mechanism with this code, or nil.
func Numbered(code int8) *Mechanism {
	for _, m := range Mechanisms {
		if m.Code == code {
			return m
		}
	}
	return nil
}

// Credential checks a password that it does not hold. It is still a secret, since guesses can be tried against it.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int
}

// FromPassword makes a credential with a new salt.
func (m *Mechanism) FromPassword(password string, iterations int) (Credential, error) {
	salt, salted, err := m.SaltPassword(password, iterations)
	if err != nil {
		return Credential{}, err
	}
	return m.FromSaltedPassword(salt, salted, iterations)
}

// SaltPassword returns a new salt and the password hashed with it, as AlterUserScramCredentials carries them.
func (m *Mechanism) SaltPassword(password string, iterations int) (salt, salted []byte, err error) {
	if password == "" {
		return nil, nil, errors.New("the password is empty")
	}
	if err := checkIterations(iterations); err != nil {
		return nil, nil, err
	}
	salt = saltFrom(m.digest([]byte(rand.Text())))
	salted, err = pbkdf2.Key(m.hash, password, salt, iterations, m.size())
	return salt, salted, err
}

// FromSaltedPassword makes a credential of a password that a client has hashed.
func (m *Mechanism) FromSaltedPassword(salt, salted []byte, iterations int) (Credential, error) {
	if err := checkIterations(iterations); err != nil {
		return Credential{}, err
	}
	if len(salt) == 0 || len(salt) > maxSaltBytes {
		return Credential{}, fmt.Errorf("the salt has %d bytes, and must have 1 to %d", len(salt), maxSaltBytes)
	}
	if len(salted) != m.size() {
		return Credential{}, fmt.Errorf("the salted password has %d bytes, and %s makes %d", len(salted), m.Name, m.size())
	}
	return Credential{
		Salt:       salt,
		StoredKey:  m.digest(m.sign(salted, "Client Key")),
		ServerKey:  m.sign(salted, "Server Key"),
		Iterations: iterations,
	}, nil
}

// maxSaltBytes keeps a user's znode, and what is sent to a client that has proved nothing, small.
const maxSaltBytes = 1024

func checkIterations(n int) error {
	if n < MinIterations || n > MaxIterations {
		return fmt.Errorf("iterations must be from %d to %d, not %d", MinIterations, MaxIterations, n)
	}
	return nil
}

// saltFrom gives a hash the look of Kafka's salts: 130 bits in base 36.
func saltFrom(sum []byte) []byte {
	n := new(big.Int).SetBytes(sum)
	return n.Rsh(n, uint(8*len(sum)-130)).Append(nil, 36)
}

// Encode returns the credential as it is stored.
func (c Credential) Encode() string {
	return fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=%d", toBase64(c.Salt), toBase64(c.StoredKey), toBase64(c.ServerKey), c.Iterations)
}

// Decode reads a stored credential. Its errors quote none of it.
func (m *Mechanism) Decode(stored string) (Credential, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(stored, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	iterations, err := strconv.ParseInt(fields["iterations"], 10, 32)
	c := Credential{fromBase64(fields["salt"]), fromBase64(fields["stored_key"]), fromBase64(fields["server_key"]), int(iterations)}
	switch {
	case err != nil || len(fields) != 4 || len(c.Salt) == 0:
		return Credential{}, fmt.Errorf("the %s credential is not salt=...,stored_key=...,server_key=...,iterations=N", m.Name)
	case len(c.StoredKey) != m.size() || len(c.ServerKey) != m.size():
		return Credential{}, fmt.Errorf("the keys of the %s credential are not %d bytes in base64", m.Name, m.size())
	case c.Iterations < MinIterations: // Kafka's tool has stored more than MaxIterations, and those work
		return Credential{}, fmt.Errorf("the %s credential has fewer than %d iterations", m.Name, MinIterations)
	}
	return c, nil
}

func (m *Mechanism) size() int { return m.hash().Size() }

func (m *Mechanism) digest(data []byte) []byte {
	h := m.hash()
	h.Write(data)
	return h.Sum(nil)
}

func (m *Mechanism) sign(key []byte, message string) []byte {
	mac := hmac.New(m.hash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func toBase64(data []byte) string { return base64.StdEncoding.EncodeToString(data) }

// fromBase64 returns nil for what is not base64.
func fromBase64(text string) []byte {
	data, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil
	}
	return data
}
