package embedded_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"
)

// These are cases of the conformance test, which runs them on both servers.

func connectAs(t testing.TB, addr, credential string) *client {
	t.Helper()
	c := connect(t, addr)
	must(t, c.AddAuth("digest", []byte(credential)))
	return c
}

func (c *client) setACL(path string, acl ...[]zk.ACL) {
	c.t.Helper()
	_, err := c.SetACL(path, slices.Concat(acl...), -1)
	must(c.t, err)
}

var annOnly = zk.DigestACL(zk.PermAll, "ann", "pw")

func testPermissions(t *testing.T, addr, root string) {
	ann, bob := connectAs(t, addr, "ann:pw"), connectAs(t, addr, "bob:pw")
	for name, op := range map[string]struct {
		needs int32
		run   func(path string) error
	}{
		"get":      {zk.PermRead, func(p string) error { _, _, err := bob.Get(p); return err }},
		"children": {zk.PermRead, func(p string) error { _, _, err := bob.Children(p); return err }},
		"check":    {zk.PermRead, func(p string) error { _, err := bob.Multi(&zk.CheckVersionRequest{Path: p, Version: -1}); return err }},
		"getACL":   {zk.PermRead | zk.PermAdmin, func(p string) error { _, _, err := bob.GetACL(p); return err }},
		"set":      {zk.PermWrite, func(p string) error { _, err := bob.Set(p, nil, -1); return err }},
		"create":   {zk.PermCreate, func(p string) error { _, err := bob.Create(p+"/new", nil, 0, open); return err }},
		"delete":   {zk.PermDelete, func(p string) error { return bob.Delete(p+"/child", -1) }},
		"setACL":   {zk.PermAdmin, func(p string) error { _, err := bob.SetACL(p, open, -1); return err }},
	} {
		for permission := int32(1); permission < zk.PermAll; permission <<= 1 {
			path := ann.create(fmt.Sprint(root, "/", name, permission), 0)
			ann.create(path+"/child", 0)
			ann.setACL(path, annOnly, zk.DigestACL(permission, "bob", "pw"))
			var want error
			if op.needs&permission == 0 {
				want = zk.ErrNoAuth
			}
			equal(t, path, op.run(path), want)
		}
	}

	ann.setACL(root, annOnly, zk.WorldACL(zk.PermRead))
	_, err := bob.SetACL(root, open, 99)
	wantErr(t, err, zk.ErrNoAuth)
	_, err = connectAs(t, addr, "ann:guess").Set(root, nil, 99)
	wantErr(t, err, zk.ErrNoAuth)
	seen, _, err := bob.GetACL(root)
	must(t, err)
	equal(t, "the owner as others see her", seen[0].ID, "ann:x")
}

func testACLSchemes(t *testing.T, addr, root string) {
	c := connect(t, addr)
	for entry, want := range map[[2]string]error{
		{"ip", "127.0.0.1"}: nil, {"ip", "127.9.9.9/8"}: nil, {"ip", "127.0.0.2"}: zk.ErrNoAuth, {"ip", "10.0.0.0/8"}: zk.ErrNoAuth,
		{"digest", "a:b"}: zk.ErrNoAuth, {"digest", "a"}: zk.ErrInvalidACL, {"digest", "a:"}: zk.ErrInvalidACL, {"digest", "a:b:c"}: zk.ErrInvalidACL,
		{"ip", "localhost"}: zk.ErrInvalidACL, {"ip", "127.0.0.1/33"}: zk.ErrInvalidACL, {"ip", "127.0.0"}: zk.ErrInvalidACL,
		{"world", "someone"}: zk.ErrInvalidACL, {"auth", ""}: zk.ErrInvalidACL, {"super", ""}: zk.ErrInvalidACL,
	} {
		path, err := c.Create(root+"/n", nil, zk.FlagSequence, []zk.ACL{{Perms: zk.PermAll, Scheme: entry[0], ID: entry[1]}})
		if err == nil {
			_, _, err = c.Get(path)
		}
		equal(t, fmt.Sprint(entry), err, want)
	}

	ann := connectAs(t, addr, "ann:pw")
	ann.setACL(root, zk.AuthACL(zk.PermAll))
	stored, _, err := ann.GetACL(root)
	must(t, err)
	equal(t, "auth", fmt.Sprint(stored), fmt.Sprint(annOnly))
}

func testForbiddenMulti(t *testing.T, addr, root string) {
	c := connect(t, addr)
	results, err := c.Multi(&zk.CreateRequest{Path: root + "/a", Acl: annOnly}, &zk.CreateRequest{Path: root + "/a/b", Acl: open})
	wantErr(t, err, zk.ErrNoAuth)
	wantErr(t, results[1].Error, zk.ErrNoAuth)
	equal(t, "the first write", c.stat(root+"/a"), nil)
}

func testForbiddenWatch(t *testing.T, addr, root string) {
	ann, stranger := connectAs(t, addr, "ann:pw"), connect(t, addr)
	ann.setACL(root, annOnly)
	_, _, _, err := stranger.GetW(root)
	wantErr(t, err, zk.ErrNoAuth)
	_, _, _, err = stranger.ChildrenW(root)
	wantErr(t, err, zk.ErrNoAuth)
	ann.setACL(root, open)
	ann.set(root, "x")
	ann.create(root+"/n", 0)
	wantEvents(t, stranger)

	stranger.watch(root)
	ann.setACL(root, annOnly)
	ann.set(root, "y")
	wantEvents(t, stranger)
}

func testIdentityOnReconnect(t *testing.T, addr, root string) {
	connect(t, addr).setACL(root, annOnly)
	first := dial(t, addr)
	granted := first.handshake(lease{Millis: 30_000})
	equal(t, "the zxid of auth's reply", first.call(0, opAuth, 0, "digest", "ann:pw").Zxid, 0)
	first.call(0, opGetData, root, false)
	second := dial(t, addr)
	second.handshake(granted)
	second.call(noAuth, opGetData, root, false)
}
