package embedded_test

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient/embedded"
)

const secret = "gregor:secret"

var private = embedded.Config{Secrets: []string{secret}}

func (s *simulation) master() wire {
	w, _ := s.session(day)
	w.call(0, opAuth, 0, "digest", secret)
	return w
}

func TestPrivateServerAnswersAStrangerNothing(t *testing.T) {
	simulate(t, private, func(t *testing.T, s *simulation) {
		master := s.master()
		master.call(0, createRequest("/n", 0))
		w, _ := s.session(day)
		w.call(0, opAuth, 0, "digest", "gregor:guess")
		before := master.call(0, opPing).Zxid
		for _, request := range []encoded{
			createRequest("/m", 0), jute(opDelete, "/n", -1), jute(opSetData, "/n", "", -1), jute(opSetACL, "/n", openOnWire, -1),
			jute(opGetData, "/n", true), jute(opExists, "/n", true), jute(opGetChildren, "/", true), jute(opGetACL, "/n"), jute(opSync, "/"),
			jute(opMulti, opDelete, false, -1, "/n", -1, -1, true, -1), jute(opSetWatches, int64(0), 1, "/n", 0, 0),
		} {
			equal(t, "body", len(w.call(noAuth, request).body), 0)
		}
		equal(t, "zxid", master.call(0, opPing).Zxid, before)

		_, err := w.Write(jute(16<<10 + 1))
		must(t, err)
		w.wantClosed()
	})
}

func TestAStrangersSessionEndsWithItsConnection(t *testing.T) {
	simulate(t, private, func(t *testing.T, s *simulation) {
		w, granted := s.session(day)
		must(t, w.Close())
		synctest.Wait()
		equal(t, "the stranger's session", s.dial().handshake(granted).ID, 0)

		w, granted = s.session(day)
		w.call(0, opAuth, 0, "digest", secret)
		must(t, w.Close())
		synctest.Wait()
		w = s.dial()
		equal(t, "the master's session", w.handshake(granted).ID, granted.ID)
		w.call(noAuth, opExists, "/", false)
	})
}

func TestWhatWasLeftInAnOpenTreeHasNoHoldOnAPrivateOne(t *testing.T) {
	simulate(t, embedded.Config{}, func(t *testing.T, s *simulation) {
		w, granted := s.session(day)
		w.call(0, createRequest("/controller", zk.FlagEphemeral))
		w.call(0, opCreate, "/config", "", 1, 31, "digest", "squatter:hash", 0)
		must(t, s.Close())

		s.cfg = private
		s.start()
		equal(t, "the old session", s.dial().handshake(granted).ID, 0)
		master := s.master()
		master.call(noNode, opExists, "/controller", false)
		master.call(0, createRequest("/config/users", 0))
	})
}

func TestTheSecretFileDecidesPrivacy(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// serve returns the server's secret, once it has seen that a stranger is refused just if there is one.
	serve := func(privacy embedded.Privacy, secrets ...string) string {
		t.Helper()
		server, err := embedded.Start(embedded.Config{Listen: "127.0.0.1:0", Dir: dir, Privacy: privacy, Secrets: secrets})
		must(t, err)
		defer func() { must(t, server.Close()) }()
		w := dialSession(t, server.Addr())
		if server.Secret() != "" {
			w.call(noAuth, opGetData, "/", false)
			w.call(0, opAuth, 0, "digest", server.Secret())
		}
		w.call(0, opGetData, "/", false)
		return server.Secret()
	}
	equal(t, "at first", serve(embedded.AsItWas, "ann:pw"), "")
	made := serve(embedded.Private)
	equal(t, "a secret was made", len(made) > 26, true)

	files := []string{filepath.Join(dir, embedded.StoreFile), filepath.Join(dir, embedded.SecretFile)}
	for range 2 {
		for _, file := range files {
			info, err := os.Stat(file)
			must(t, err)
			equal(t, file, info.Mode(), 0o600)
			must(t, os.Chmod(file, 0o644))
		}
		equal(t, "kept", serve(embedded.AsItWas), made)
	}
	equal(t, "a tool's own is another", serve(embedded.Exclusive) == made, false)
	equal(t, "kept for a broker that names it", serve(embedded.Public, made), made)
	equal(t, "switched off", serve(embedded.Public), "")
	equal(t, "stays off", serve(embedded.AsItWas), "")

	must(t, os.WriteFile(files[1], nil, 0o600))
	wantRefusal(t, in(dir), "does not hold user:password")
}
