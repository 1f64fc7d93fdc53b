package api

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

// errPanicked ends a connection whose own state can no longer be trusted.
var errPanicked = errors.New("a request made the broker panic, which is a bug in Gregor")

// connectionPackages keep nothing half-changed between connections, and hold no lock that a panic would leave held.
var connectionPackages = []string{
	"gregor/broker/api", "gregor/broker/network", "gregor/broker/security", "gregor/broker/security/sasl",
	"gregor/protocol", "gregor/protocol/record", "gregor/conf",
}

// contain is deferred around the work of a connection, and turns a panic into *err. But a panic
// from within any other package of Gregor may have left a log, a group or a lock half-changed, and halts the broker.
func (s *session) contain(err *error) {
	value := recover()
	if value == nil {
		return
	}
	*err = fmt.Errorf("%w: %v\n%s", errPanicked, value, debug.Stack())
	if insideSharedState() {
		s.Halt(*err)
	}
}

// insideSharedState looks at the stack, which during a panic still holds the calls that led to it.
func insideSharedState() bool {
	var calls [256]uintptr
	depth := runtime.Callers(0, calls[:])
	for frames := runtime.CallersFrames(calls[:depth]); ; {
		frame, more := frames.Next()
		if path, _, _ := strings.Cut(frame.Function, "."); strings.HasPrefix(path, "gregor/") && !slices.Contains(connectionPackages, path) {
			return true
		}
		if !more {
			return depth == len(calls)
		}
	}
}
