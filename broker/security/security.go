// Package security says who a client is. The packages below it find that out, and decide what the client may do.
package security

import "strings"

// Principal is a type and a name, as in "User:alice".
type Principal string

// Anonymous is whoever has shown neither a password nor a certificate.
const Anonymous Principal = "User:ANONYMOUS"

// User returns the principal with this name.
func User(name string) Principal { return Principal("User:" + name) }

// Name returns the principal without its type.
func (p Principal) Name() string {
	_, name, _ := strings.Cut(string(p), ":")
	return name
}

// Client is the other end of a connection.
type Client struct {
	Principal Principal
	// Host is its IP address.
	Host string
}
