package embedded_test

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient/zktest"
)

// TestConformance holds the embedded server and Apache's to the same
// expectations. The cases share a server, each under a path of its own.
func TestConformance(t *testing.T) {
	cases := map[string]func(t *testing.T, addr, root string){
		"stat":                   testStat,
		"null-data":              testNullData,
		"sequential":             testSequential,
		"ephemeral":              testEphemeral,
		"multi":                  testMulti,
		"acl":                    testACL,
		"permissions":            testPermissions,
		"acl-schemes":            testACLSchemes,
		"forbidden-multi":        testForbiddenMulti,
		"forbidden-watch":        testForbiddenWatch,
		"identity-on-reconnect":  testIdentityOnReconnect,
		"watch-fires-once":       testWatchFiresOnce,
		"event-precedes-reply":   testEventPrecedesReply,
		"watches-on-reconnect":   testWatchesOnReconnect,
		"expiry":                 testExpiry,
		"lost-reply":             testLostReply,
		"resume":                 testResume,
		"client-from-the-future": testClientFromTheFuture,
		"java-client-requests":   testJavaClientRequests,
		"paths":                  testPaths,
		"frame-limit":            testFrameLimit,
		"four-letter-words":      testFourLetterWords,
	}
	zktest.Each(t, func(t *testing.T, addr string) {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, addr, connect(t, addr).create("/"+name, 0))
			})
		}
	})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func wantEvents(t *testing.T, c *client, want ...string) {
	t.Helper()
	if got := c.takeEvents(); !slices.Equal(got, want) {
		t.Fatalf("got events %q, want %q", got, want)
	}
}

func testStat(t *testing.T, addr, root string) {
	c := connect(t, addr)
	before := time.Now().UnixMilli()
	path := c.create(root+"/n", 0)
	created := *c.stat(path)
	if created.Ctime < before || created.Ctime > time.Now().UnixMilli() {
		t.Fatalf("ctime %d is not the time of creation", created.Ctime)
	}
	zxid := created.Czxid
	equal(t, "new node", created, zk.Stat{
		Czxid: zxid, Mzxid: zxid, Pzxid: zxid, Ctime: created.Ctime, Mtime: created.Ctime, DataLength: int32(len(path)),
	})

	c.set(path, "abc")
	must(t, c.Delete(c.create(path+"/gone", 0), 0))
	child := c.stat(c.create(path+"/kept", 0))
	got := *c.stat(path)
	if got.Mzxid <= zxid || got.Mzxid >= child.Czxid || got.Mtime < got.Ctime {
		t.Fatalf("%+v is not modified between zxids %d and %d", got, zxid, child.Czxid)
	}
	equal(t, "changed node", got, zk.Stat{
		Czxid: zxid, Mzxid: got.Mzxid, Pzxid: child.Czxid, Ctime: created.Ctime, Mtime: got.Mtime,
		Version: 1, Cversion: 3, DataLength: 3, NumChildren: 1,
	})
}

func testNullData(t *testing.T, addr, root string) {
	c := connect(t, addr)
	for _, data := range [][]byte{nil, {}} {
		_, err := c.Set(root, data, -1)
		must(t, err)
		got, _, err := c.Get(root)
		must(t, err)
		equal(t, "is null", got == nil, data == nil)
	}
}

func testSequential(t *testing.T, addr, root string) {
	c := connect(t, addr)
	equal(t, "first", c.create(root+"/s-", zk.FlagSequence), root+"/s-0000000000")
	must(t, c.Delete(c.create(root+"/plain", 0), -1))
	equal(t, "after a create and a delete", c.create(root+"/", zk.FlagEphemeralSequential), root+"/0000000002")
}

func testEphemeral(t *testing.T, addr, root string) {
	owner, other := connect(t, addr), connect(t, addr)
	path := owner.create(root+"/e", zk.FlagEphemeral)
	equal(t, "owner", other.stat(path).EphemeralOwner, owner.SessionID())
	_, err := owner.Create(path+"/child", nil, 0, open)
	wantErr(t, err, zk.ErrNoChildrenForEphemerals)
	must(t, other.Delete(owner.create(root+"/taken-over", zk.FlagEphemeral), -1))
	other.create(root+"/taken-over", zk.FlagEphemeral)

	gone := other.watch(path)
	owner.Close()
	equal(t, "event", receive(t, gone).Type, zk.EventNodeDeleted)
	equal(t, "nodes left", other.stat(root).NumChildren, 1)
}

func testMulti(t *testing.T, addr, root string) {
	c := connect(t, addr)
	c.watch(root)
	c.watchChildren(root)
	before := *c.stat(root)
	multi := func(version int32) ([]zk.MultiResponse, error) {
		return c.Multi(
			&zk.CreateRequest{Path: root + "/a", Acl: open},
			&zk.SetDataRequest{Path: root, Data: []byte("x"), Version: 0},
			&zk.CheckVersionRequest{Path: root, Version: version},
			&zk.CreateRequest{Path: root + "/a/b", Acl: open})
	}

	results, err := multi(0)
	wantErr(t, err, zk.ErrBadVersion)
	wantErr(t, results[1].Error, nil)
	equal(t, "after the failed one", results[3].Error.Error(), "unknown error: -2")
	equal(t, "after rollback", *c.stat(root), before)
	wantEvents(t, c)

	results, err = multi(1)
	must(t, err)
	equal(t, "shared zxid", c.stat(results[3].String).Czxid, results[1].Stat.Mzxid)
	wantEvents(t, c, "EventNodeChildrenChanged "+root, "EventNodeDataChanged "+root)
}

func testACL(t *testing.T, addr, root string) {
	c := connect(t, addr)
	must(t, c.AddAuth("digest", []byte("user:secret")))
	acl := slices.Concat(zk.DigestACL(zk.PermRead, "user", "secret"), open)
	_, err := c.SetACL(root, slices.Concat(acl, open), 0)
	must(t, err)
	got, stat, err := c.GetACL(root)
	must(t, err)
	if !slices.Equal(got, acl) || stat.Aversion != 1 || stat.Mzxid != stat.Czxid {
		t.Fatalf("got %v and %+v, want %v at ACL version 1", got, stat, acl)
	}
	_, err = c.SetACL(root, open, 0)
	wantErr(t, err, zk.ErrBadVersion)
	for _, malformed := range [][]zk.ACL{nil, {open[0], {Perms: 1, Scheme: "unknown", ID: "x"}}} {
		_, err = c.Create(root+"/n", nil, 0, malformed)
		wantErr(t, err, zk.ErrInvalidACL)
	}
}

func testWatchFiresOnce(t *testing.T, addr, root string) {
	c, path := connect(t, addr), root+"/n"
	c.watch(path)
	c.watch(path)
	c.create(path, 0)
	c.set(path, "unwatched")
	wantEvents(t, c, "EventNodeCreated "+path)

	c.watch(path)
	c.watchChildren(path)
	must(t, c.Delete(path, -1))
	wantEvents(t, c, "EventNodeDeleted "+path)

	_, _, _, err := c.GetW(path)
	wantErr(t, err, zk.ErrNoNode)
	c.create(path+"2", 0)
	c.create(c.create(path, 0)+"/child", 0)
	wantEvents(t, c)
}

func testEventPrecedesReply(t *testing.T, addr, root string) {
	w := dialSession(t, addr)
	w.call(0, opGetData, root, true)
	w.send(1, opSetData, root, "new", -1)
	w.send(2, opGetData, root, false)
	w.wantEvent(int(zk.EventNodeDataChanged), root)
	equal(t, "xid", w.reply().Xid, 1)
	equal(t, "shows the change", bytes.HasPrefix(w.reply().body, jute("new")), true)
}

func testWatchesOnReconnect(t *testing.T, addr, root string) {
	proxy := zktest.NewProxy(t, addr)
	away, other := connect(t, proxy.Addr()), connect(t, addr)
	for _, name := range []string{"/set", "/deleted", "/parent", "/deleted-parent", "/quiet"} {
		other.create(root+name, 0)
	}
	missed := map[<-chan zk.Event]zk.EventType{
		away.watch(root + "/set"):                    zk.EventNodeDataChanged,
		away.watch(root + "/deleted"):                zk.EventNodeDeleted,
		away.watch(root + "/created"):                zk.EventNodeCreated,
		away.watchChildren(root + "/parent"):         zk.EventNodeChildrenChanged,
		away.watchChildren(root + "/deleted-parent"): zk.EventNodeDeleted,
	}
	away.watch(root + "/quiet")
	away.watch(root + "/quiet/child")
	away.watchChildren(root + "/quiet")

	proxy.Cut()
	other.set(root+"/set", "x")
	other.create(root+"/created", 0)
	other.create(root+"/parent/child", 0)
	must(t, other.Delete(root+"/deleted", -1))
	must(t, other.Delete(root+"/deleted-parent", -1))
	proxy.Restore()

	for fired, want := range missed {
		equal(t, "missed event", receive(t, fired).Type, want)
	}
	equal(t, "events", len(away.takeEvents()), len(missed))
	other.set(root+"/quiet", "x")
	other.create(root+"/quiet/child", 0)
	wantEvents(t, away, "EventNodeDataChanged "+root+"/quiet", "EventNodeCreated "+root+"/quiet/child",
		"EventNodeChildrenChanged "+root+"/quiet")
}

func testExpiry(t *testing.T, addr, root string) {
	proxy := zktest.NewProxy(t, addr)
	owner, other := connectFor(t, proxy.Addr(), 2*time.Second), connect(t, addr)
	gone := other.watch(owner.create(root+"/e", zk.FlagEphemeral))
	proxy.Stall()
	equal(t, "event", receive(t, gone).Type, zk.EventNodeDeleted)
	proxy.Restore()
	owner.await(zk.StateExpired)
}

func testLostReply(t *testing.T, addr, root string) {
	proxy := zktest.NewProxy(t, addr)
	w, other := dialSession(t, proxy.Addr()), connect(t, addr)
	created := other.watch(root + "/e")
	proxy.StallReplies()
	w.send(1, createRequest(root+"/e", zk.FlagEphemeral))
	receive(t, created)
	proxy.Cut()
	w.wantClosed()
	equal(t, "the node outlives the connection", other.stat(root+"/e") != nil, true)
}

func testResume(t *testing.T, addr, root string) {
	first := dial(t, addr)
	granted := first.handshake(lease{Millis: 30_000})
	first.call(0, createRequest(root+"/e", zk.FlagEphemeral))

	wrong := granted
	wrong.Password[0]++
	impostor := dial(t, addr)
	equal(t, "with a wrong password", impostor.handshake(wrong), lease{})
	impostor.wantClosed()

	second := dial(t, addr)
	equal(t, "with the password", second.handshake(granted), granted)
	first.wantClosed()
	second.call(0, opExists, root+"/e", false)
	second.call(0, opClose)
	second.wantClosed()
	equal(t, "once closed", dial(t, addr).handshake(granted), lease{})
}

func testClientFromTheFuture(t *testing.T, addr, _ string) {
	w := dial(t, addr)
	w.send(connectRequest(1<<40, lease{Millis: 30_000}))
	w.wantClosed()
}

func testJavaClientRequests(t *testing.T, addr, root string) {
	w := dial(t, addr)
	w.send(connectRequest(0, lease{Millis: 30_000}), false)
	equal(t, "connect response with the read-only flag", len(w.frame()), 37)

	w.send(-2, opPing)
	equal(t, "ping's xid", w.reply().Xid, -2)
	w.send(-4, opAuth, 0, "digest", "user:secret")
	equal(t, "auth's reply", w.reply().Xid, -4)

	created := w.call(0, opCreate2, root+"/n", "", openOnWire, 0)
	stat := w.call(0, opExists, root+"/n", false)
	equal(t, "create2", string(created.body), string(jute(root+"/n", encoded(stat.body))))
	equal(t, "stat", len(stat.body), statBytes)
	equal(t, "getChildren", string(w.call(0, opGetChildren, root, false).body), string(jute(1, "n")))
	end := jute(-1, true, -1)
	equal(t, "empty multi", string(w.call(0, opMulti, end).body), string(end))
	w.call(badArguments, createRequest(root+"/flags", 99))

	w.call(authFailed, opAuth, 0, "unknown", "x")
	w.wantClosed()
}

func testPaths(t *testing.T, addr, root string) {
	w := dialSession(t, addr)
	for _, name := range []string{"", ".", "..", "\x00", "a\x01", "\x7f", "\u009f", "\ue000", "\ufff0", "😀", "\xff"} {
		w.call(badArguments, createRequest(root+"/"+name, 0))
		w.call(badArguments, opSetData, root+"/"+name, "", -1)
	}
	for _, name := range []string{"...", ".a", "a b", "主题", "\u00a0", "\uf900"} {
		w.call(0, createRequest(root+"/"+name, 0))
	}
	for path, want := range map[string]int32{
		"": badArguments, "relative": badArguments, "/": nodeExists, "/zookeeper": nodeExists,
		"relative/n": noNode, root + "//n": noNode, root + "/./n": noNode,
	} {
		w.call(want, createRequest(path, 0))
	}
	for _, path := range []string{"", "relative", "/", "/zookeeper"} {
		w.call(badArguments, opDelete, path, -1)
	}
	w.call(noNode, opGetData, root+"/", false)
}

func testFrameLimit(t *testing.T, addr, root string) {
	w := dialSession(t, addr)
	data := strings.Repeat("x", maxFrameBytes-len(jute(7, opSetData, root, "", -1)))
	w.call(0, opSetData, root, data, -1)
	equal(t, "read back", bytes.HasPrefix(w.call(0, opGetData, root, false).body, jute(data)), true)
	for _, size := range []int{maxFrameBytes + 1, -1} {
		w := dialSession(t, addr)
		_, err := w.Write(jute(size))
		must(t, err)
		w.wantClosed()
	}
}

func testFourLetterWords(t *testing.T, addr, _ string) {
	for word, want := range map[string]string{"ruok": "imok", "srvr\n": "\nMode: standalone\nNode count: "} {
		w := dial(t, addr)
		_, err := io.WriteString(w, word)
		must(t, err)
		// Apache resets the connection when the newline is left unread.
		if answer, _ := io.ReadAll(w); !strings.Contains(string(answer), want) {
			t.Errorf("%q is answered with %q, want %q in it", word, answer, want)
		}
	}
}
