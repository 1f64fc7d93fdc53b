package embedded_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient/embedded"
)

func wantRefusal(t *testing.T, cfg embedded.Config, want string) {
	t.Helper()
	server, err := embedded.Start(cfg)
	if err == nil {
		_ = server.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got error %v, want one with %q", err, want)
	}
}

func in(dir string) embedded.Config { return embedded.Config{Listen: "127.0.0.1:0", Dir: dir} }

func dump(c *client, path string) string {
	data, stat, err := c.Get(path)
	must(c.t, err)
	acl, _, err := c.GetACL(path)
	must(c.t, err)
	names, _, err := c.Children(path)
	must(c.t, err)
	text := fmt.Sprintf("%s %#v %v %+v\n", path, data, acl, *stat)
	for _, name := range names {
		text += dump(c, filepath.Join(path, name))
	}
	return text
}

func TestRestartKeepsTreeSessionsAndZxid(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not", "there")
	server := start(t, dir)
	owner := dial(t, server.Addr())
	granted := owner.handshake(lease{Millis: 600_000})
	owner.call(0, createRequest("/ephemeral", zk.FlagEphemeral))
	w := newWalk(t, server.Addr(), 2)
	for range 200 {
		w.step()
	}
	c := w.clients[0]
	must(t, c.Delete(c.create("/last-zxid-is-in-no-node", 0), -1))
	before, zxid := dump(c, "/"), owner.call(0, opPing).Zxid
	must(t, server.Close())

	server = start(t, dir)
	owner = dial(t, server.Addr())
	owner.send(connectRequest(zxid, granted))
	equal(t, "resumed", owner.lease(), granted)
	equal(t, "zxid", owner.call(0, opPing).Zxid, zxid)
	c = connect(t, server.Addr())
	equal(t, "tree", dump(c, "/"), before)
	owner.call(0, opClose)
	equal(t, "ephemeral of the closed session", c.stat("/ephemeral"), nil)

	must(t, server.Close())
	entries, err := os.ReadDir(dir)
	must(t, err)
	if len(entries) != 1 || entries[0].Name() != embedded.StoreFile || entries[0].Type() != 0 {
		t.Fatalf("the directory holds %v, want one plain file", entries)
	}
}

func TestLongestPathFitsTheStore(t *testing.T) {
	c := connect(t, start(t, t.TempDir()).Addr())
	longest := c.create("/"+strings.Repeat("x", 31_999), 0)
	_, err := c.Create(longest+"x", nil, 0, open)
	wantErr(t, err, zk.ErrBadArguments)
}

func TestTakenPortCreatesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "second")
	_, err := embedded.Start(embedded.Config{Listen: start(t, t.TempDir()).Addr(), Dir: dir})
	wantErr(t, err, syscall.EADDRINUSE)
	_, err = os.Stat(dir)
	wantErr(t, err, os.ErrNotExist)
}

func TestStoreInUseIsRefused(t *testing.T) {
	dir := t.TempDir()
	first := start(t, dir)
	wantRefusal(t, in(dir), "another process is using it")
	must(t, first.Close())
	must(t, first.Close())
	start(t, dir)
}

func TestApacheDataIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "version-2"), 0o755))
	wantRefusal(t, in(dir), "run Apache ZooKeeper on it")
	if _, err := os.Stat(filepath.Join(dir, embedded.StoreFile)); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a store was created: %v", err)
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	wantRefusal(t, in(""), "a data directory")
	wantRefusal(t, embedded.Config{Dir: t.TempDir()}, "an address")
	cfg := in(t.TempDir())
	cfg.MinSessionTimeout, cfg.MaxSessionTimeout = time.Minute, time.Second
	wantRefusal(t, cfg, "minimum session timeout (1m0s)")
}

func TestCrashDuringFirstStartIsHarmless(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, embedded.StoreFile+".new"), []byte("half written"), 0o600))
	connect(t, start(t, dir).Addr()).create("/n", 0)
}
