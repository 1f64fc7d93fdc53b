// Package zktest gives tests a ZooKeeper to talk to, embedded or Apache's, and
// a proxy that breaks the network in between.
package zktest

import (
	"os"
	"testing"

	"gregor/zkclient/embedded"
)

const anyLoopbackPort = "127.0.0.1:0"

// Embedded starts an empty embedded server and returns its address. The
// server stops when the test ends.
func Embedded(t testing.TB) string {
	t.Helper()
	server, err := embedded.Start(embedded.Config{Listen: anyLoopbackPort, Dir: t.TempDir()})
	if err != nil {
		t.Fatalf("start the embedded ZooKeeper: %v", err)
	}
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Errorf("the embedded ZooKeeper failed: %v", err)
		}
	})
	return server.Addr()
}

// Each runs test as the subtests "embedded" and "apache", each with the
// address of an empty server of that kind.
func Each(t *testing.T, test func(t *testing.T, addr string)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) { test(t, Embedded(t)) })
	t.Run("apache", func(t *testing.T) { test(t, Apache(t)) })
}

// Missing ends a test that needs a program which is not installed. It skips
// the test, or fails it if GREGOR_TEST_REQUIRE_ALL is 1.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("GREGOR_TEST_REQUIRE_ALL") == "1" {
		t.Fatalf("%s is not installed, and GREGOR_TEST_REQUIRE_ALL=1 requires it", what)
	}
	LeaveOut(t, what)
}

// LeaveOut skips a test that needs what not every machine can be given.
// "make test" lists what was skipped, from the file named by GREGOR_TEST_LEFT_OUT.
func LeaveOut(t testing.TB, what string) {
	t.Helper()
	if list := os.Getenv("GREGOR_TEST_LEFT_OUT"); list != "" {
		if f, err := os.OpenFile(list, os.O_WRONLY|os.O_APPEND, 0); err == nil {
			_, _ = f.WriteString(what + "\n")
			_ = f.Close()
		}
	}
	t.Skipf("left out: %s is not installed", what)
}
