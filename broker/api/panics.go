package api

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

// errPanicked ends a connection whose own state can no longer be trusted.
var errPanicked = errors.New("a request made the broker panic, which is a bug in Gregor")

var (
	// connectionPackages keep nothing half-changed between connections, and hold no lock that a panic would leave held.
	connectionPackages = []string{
		"gregor/broker/api", "gregor/broker/network", "gregor/broker/security", "gregor/broker/security/sasl",
		"gregor/broker/security/scram", "gregor/protocol", "gregor/protocol/record", "gregor/conf",
	}
	// sharedTypes are the exceptions within those, spelled as their methods' names begin.
	sharedTypes = []string{
		"gregor/broker/api.(*replicaLedger)", "gregor/broker/network.(*door)", "gregor/broker/network.(*pool)",
		"gregor/protocol/record.(*mappedSpaces)",
	}
)

// contain is deferred around the work of a connection, and turns a panic into *err. But a panic
// from within any other part of Gregor may have left a log, a group or a lock half-changed, and halts the broker.
func (s *session) contain(err *error) {
	value := recover()
	if value == nil {
		return
	}
	*err = errPanicked
	report := fmt.Errorf("%w: %v\n%s", errPanicked, value, debug.Stack())
	if insideSharedState() {
		s.Halt(report)
	} else if second := time.Now().Unix(); s.lastPanic.Swap(second) != second {
		// The reason for which a connection ends is not always logged: a hang-up beside it, or a flood of others, hides it.
		s.Logger.WithField("client", s.client.Host).Error(report)
	}
}

func isShared(function string) bool {
	path, _, _ := strings.Cut(function, ".")
	return strings.HasPrefix(path, "gregor/") && !slices.Contains(connectionPackages, path) ||
		slices.ContainsFunc(sharedTypes, func(receiver string) bool { return strings.HasPrefix(function, receiver) })
}

// insideSharedState looks at the stack, which during a panic still holds the calls that led to it.
func insideSharedState() bool {
	var calls [256]uintptr
	depth := runtime.Callers(0, calls[:])
	for frames := runtime.CallersFrames(calls[:depth]); ; {
		frame, more := frames.Next()
		if isShared(frame.Function) {
			return true
		}
		if !more {
			return depth == len(calls)
		}
	}
}
