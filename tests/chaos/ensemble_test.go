//go:build compat && linux

package chaos

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// ensemble is three Apache ZooKeeper servers.
type ensemble struct {
	members []zktest.Member

	// mu is held for the length of a fault.
	mu   sync.Mutex
	jvms []*zktest.JVM
}

func startEnsemble(t *testing.T, logs string) *ensemble {
	e := &ensemble{members: zktest.Ensemble(t, logs, zooKeeperIPs...)}
	for _, member := range e.members {
		jvm, err := member.Start()
		probe.Must(t, err)
		e.jvms = append(e.jvms, jvm)
	}
	probe.Must(t, e.awaitWhole())
	return e
}

func (e *ensemble) connectString(chroot string) string {
	var addrs []string
	for _, member := range e.members {
		addrs = append(addrs, member.Addr)
	}
	return strings.Join(addrs, ",") + "/" + chroot
}

func (e *ensemble) awaitWhole() error {
	return retry(2*recovery, func() error {
		for _, member := range e.members {
			if !member.Serves() {
				return fmt.Errorf("ZooKeeper at %s does not serve", member.Addr)
			}
		}
		return nil
	})
}

// withoutQuorum kills one member and pauses another, and runs wait once the third has stopped serving.
func (e *ensemble) withoutQuorum(order []int, wait func()) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	killed, paused, survivor := order[0], e.jvms[order[1]], e.members[order[2]]
	if err := errors.Join(e.jvms[killed].Kill(), paused.Signal(syscall.SIGSTOP)); err != nil {
		return err
	}
	<-e.jvms[killed].Exited
	err := retry(recovery, func() error {
		if survivor.Serves() {
			return fmt.Errorf("ZooKeeper at %s serves alone", survivor.Addr)
		}
		return nil
	})
	wait()
	var startErr error
	e.jvms[killed], startErr = e.members[killed].Start()
	return errors.Join(err, startErr, paused.Signal(syscall.SIGCONT), e.awaitWhole())
}
