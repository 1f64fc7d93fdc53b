package embedded

import "slices"

const allPermissions = 0x1f

// grant is one entry of an ACL.
type grant struct {
	permissions int32
	scheme, id  string
}

var openACL = []grant{{allPermissions, "world", "anyone"}}

func decodeACL(d *decoder) []grant {
	acl := decodeVector(d, func(d *decoder) grant { return grant{d.int32(), d.string(), d.string()} })
	if slices.Equal(acl, openACL) {
		return openACL // Nearly every node has this one, so they share it.
	}
	return withoutRepeats(acl)
}

func withoutRepeats(acl []grant) []grant {
	seen := map[grant]bool{}
	return slices.DeleteFunc(acl, func(g grant) bool {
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

// acceptableACL reports whether acl lets anyone do everything, which is all
// that a server that enforces nothing can promise. Further grants to named
// identities take nothing away and may stay.
func acceptableACL(acl []grant) bool {
	var anyone int32
	for _, g := range acl {
		switch {
		case g.scheme == "world" && g.id == "anyone":
			anyone |= g.permissions
		case g.id == "" || !slices.Contains([]string{"digest", "ip", "sasl", "x509"}, g.scheme):
			return false
		}
	}
	return anyone&allPermissions == allPermissions
}
