package zktest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// FreeAddr returns a loopback address on which nothing listens, and which stays
// this test's own. Its port is below those that the kernel hands out, and a UDP
// socket of the same number claims it against tests in other processes.
func FreeAddr(t testing.TB) string {
	t.Helper()
	const lowest, count = 20_000, 12_000
	for range 100 {
		addr := fmt.Sprint("127.0.0.1:", lowest+rand.IntN(count))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if listener, err := net.Listen("tcp", addr); err == nil && listener.Close() == nil {
			return addr
		}
	}
	t.Fatal("found no free port")
	return ""
}
