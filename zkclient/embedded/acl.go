package embedded

import (
	"crypto/sha1" //nolint:gosec // The digest scheme is defined by it.
	"encoding/base64"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	mayRead int32 = 1 << iota
	mayWrite
	mayCreate
	mayDelete
	mayAdminister

	allPermissions = 0x1f
)

const (
	schemeWorld  = "world"
	schemeDigest = "digest"
	schemeIP     = "ip"
	// schemeAuth stands for the digest identities of whoever sets the ACL. It is never stored.
	schemeAuth = "auth"

	anyone = "anyone"
)

// grant is one entry of an ACL.
type grant struct {
	permissions int32
	scheme, id  string
}

var openACL = []grant{{allPermissions, schemeWorld, anyone}}

func decodeACL(d *decoder) []grant {
	acl := decodeVector(d, func(d *decoder) grant { return grant{d.int32(), d.string(), d.string()} })
	if slices.Equal(acl, openACL) {
		return openACL // Nearly every node has this one, so they share it.
	}
	return acl
}

func withoutRepeats(acl []grant) []grant {
	seen := map[grant]bool{}
	return slices.DeleteFunc(slices.Clone(acl), func(g grant) bool {
		repeat := seen[g]
		seen[g] = true
		return repeat
	})
}

func encodeACL(e *encoder, acl []grant) {
	encodeVector(e, acl, func(e *encoder, g grant) {
		e.int32(g.permissions)
		e.string(g.scheme)
		e.string(g.id)
	})
}

// identity is what a connection has shown of itself. As in Apache ZooKeeper, it does not pass to the session's next one.
type identity struct {
	address netip.Addr
	digests []string
	// master is set by one of a private server's secrets, and is above every ACL.
	master bool
}

// digestOf turns user:password into the id that an ACL has for it.
func digestOf(credential string) string {
	user, _, _ := strings.Cut(credential, ":")
	hash := sha1.Sum([]byte(credential)) //nolint:gosec // See the import.
	return user + ":" + base64.StdEncoding.EncodeToString(hash[:])
}

// may reports whether n's ACL gives any one of the permissions.
func (who *identity) may(permissions int32, n *node) bool {
	return who.master || slices.ContainsFunc(n.acl, func(g grant) bool { return g.permissions&permissions != 0 && who.is(g) })
}

func (who *identity) is(g grant) bool {
	switch g.scheme {
	case schemeWorld:
		return g.id == anyone
	case schemeDigest:
		return slices.Contains(who.digests, g.id)
	case schemeIP:
		return parseNetwork(g.id).Contains(who.address)
	}
	return false
}

// resolve returns the ACL to store for the one that was asked for, or false if that is invalid.
func (who *identity) resolve(asked []grant) ([]grant, bool) {
	if slices.Equal(asked, openACL) {
		return openACL, true
	}
	if len(asked) > maxGrants {
		return nil, false
	}
	var acl []grant
	for _, g := range withoutRepeats(asked) {
		switch {
		case g.scheme == schemeAuth && len(who.digests) > 0:
			for _, id := range who.digests {
				acl = append(acl, grant{g.permissions, schemeDigest, id})
			}
		case g.scheme == schemeWorld && g.id == anyone,
			g.scheme == schemeDigest && strings.Count(strings.TrimRight(g.id, ":"), ":") == 1,
			g.scheme == schemeIP && parseNetwork(g.id).IsValid():
			acl = append(acl, g)
		default:
			return nil, false
		}
	}
	return acl, len(acl) > 0 && len(acl) <= maxGrants
}

// view returns n's ACL, without the hashes of passwords unless who could replace it.
func (who *identity) view(n *node) []grant {
	if who.may(mayAdminister, n) {
		return n.acl
	}
	acl := slices.Clone(n.acl)
	for i, g := range acl {
		if user, _, hashed := strings.Cut(g.id, ":"); hashed && g.scheme == schemeDigest {
			acl[i].id = user + ":x"
		}
	}
	return acl
}

// parseNetwork reads an IPv4 address and an optional /bits. Anything else gives a prefix that is not valid, and holds no address.
func parseNetwork(id string) netip.Prefix {
	host, length, hasLength := strings.Cut(id, "/")
	if !hasLength {
		length = "32"
	}
	address, _ := netip.ParseAddr(host)
	bits, err := strconv.Atoi(length)
	if err != nil || !address.Is4() {
		return netip.Prefix{}
	}
	return netip.PrefixFrom(address, bits)
}
