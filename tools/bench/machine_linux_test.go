package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"
	"time"
)

func TestProcessCPUIsUserPlusSystemTime(t *testing.T) {
	spent := func() time.Duration {
		var u syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
			t.Fatal(err)
		}
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	// Each of the two times is rounded down to microseconds.
	const rounding = 2 * time.Microsecond
	before := spent()
	got, err := processCPU(os.Getpid())
	if after := spent() + rounding; err != nil || got < before || got > after {
		t.Errorf("got %v, %v; want from %v to %v", got, err, before, after)
	}
}

func TestAServerThatEndsAtOnceIsReportedWithItsOutput(t *testing.T) {
	p, err := launch("server", t.TempDir(), "sh", "-c", "echo the port is taken; exit 3")
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, p.await(t.Context(), func(context.Context) error { return errors.New("refused") }), "server is not running")
	wantError(t, p.kill(), "exit status 3\nthe port is taken")
}
