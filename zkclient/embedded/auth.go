package embedded

import (
	"crypto/subtle"
	"slices"
)

// authenticate adds to the connection's identity. A digest cannot be wrong: another password makes another identity.
func (c *conn) authenticate(d *decoder) code {
	_, scheme, credential := d.int32(), d.string(), d.string()
	switch {
	case d.err != nil:
		return codeMarshallingError
	case scheme == schemeIP: // The address counts anyway.
		return codeOK
	case scheme != schemeDigest || len(credential) > maxCredentialBytes:
		return codeAuthFailed
	}
	if id := digestOf(credential); !slices.Contains(c.who.digests, id) {
		if len(c.who.digests) == maxIdentities {
			return codeAuthFailed
		}
		c.who.digests = append(c.who.digests, id)
	}
	if slices.ContainsFunc(c.server.cfg.Secrets, func(secret string) bool {
		return subtle.ConstantTimeCompare([]byte(secret), []byte(credential)) == 1
	}) {
		c.who.master = true
		c.admit()
	}
	return codeOK
}

// private reports whether the server serves only those who know one of its secrets.
func (s *Server) private() bool { return len(s.cfg.Secrets) > 0 }

// admit ends a connection's time as a stranger.
func (c *conn) admit() {
	delete(c.server.strangers, c)
	c.session.admitted = true
}

// isStranger reports whether the connection has yet to get a session or, on a private server, to give a secret.
func (c *conn) isStranger() bool {
	_, stranger := c.server.strangers[c]
	return stranger
}
