package protocol

import (
	"context"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Greet returns nil if a broker answers on conn. It makes the one request that needs no login.
func Greet(ctx context.Context, conn net.Conn) error {
	_, err := NewConn(conn, "gregor-probe").RequestAt(ctx, 0, kmsg.NewPtrApiVersionsRequest())
	return err
}
