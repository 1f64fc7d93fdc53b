//go:build compat && linux

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// machine runs one broker, and like a service manager starts it again if it stops by itself.
type machine struct {
	host
	cluster *cluster
	// home has the settings, and disk has the log dir.
	home, disk string

	// mu is held for the length of a fault that is about the process.
	mu      sync.Mutex
	process *process
	// diskFull and fillings say whether the disk is full, and how often it has been.
	diskFull atomic.Bool
	fillings atomic.Int64
}

// process is one life of a broker.
type process struct {
	*exec.Cmd
	exited chan struct{}
	// doomed says that the test is ending it.
	doomed atomic.Bool
	// logFrom is where its lines begin in the machine's log.
	logFrom int
}

func (m *machine) logDir() string       { return filepath.Join(m.disk, "data") }
func (m *machine) settingsFile() string { return filepath.Join(m.home, "server.properties") }
func (m *machine) logName() string      { return m.String() + ".log" }

func (m *machine) printed() []byte {
	text, _ := os.ReadFile(filepath.Join(m.cluster.logs, m.logName())) // there is none before the first start
	return text
}

func (m *machine) hasServed(p *process) bool {
	return bytes.Contains(m.printed()[p.logFrom:], fmt.Appendf(nil, "Broker %d started in", m.host))
}

// start needs mu.
func (m *machine) start() error {
	output, err := appendTo(m.cluster.logs, m.logName())
	if err != nil {
		return err
	}
	defer output.Close()
	p := &process{exited: make(chan struct{}), logFrom: len(m.printed())}
	p.Cmd = exec.Command("ip", "netns", "exec", m.String(), m.cluster.program, "server-start", m.settingsFile())
	p.Stdout, p.Stderr, p.Env = output, output, []string{"GREGOR_HOME=" + m.home}
	if err := p.Start(); err != nil {
		return err
	}
	m.process = p
	go m.supervise(p, m.diskFull.Load(), m.fillings.Load())
	return nil
}

func (m *machine) supervise(p *process, beganFull bool, fillings int64) {
	err := p.Wait()
	if !p.doomed.Load() {
		m.cluster.journal.Printf("%v stopped by itself: %v", m, err)
		// A broker may refuse to start while its last session lingers, and may stop when its only disk fails it.
		if m.hasServed(p) && !beganFull && m.fillings.Load() == fillings {
			m.cluster.t.Errorf("%v stopped with nothing wrong with its disk: %v", m, err)
		}
	}
	close(p.exited)

	time.Sleep(time.Second)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !p.doomed.Load() {
		if err := m.start(); err != nil {
			m.cluster.t.Error(err)
		}
	}
}

// signal needs mu. It is no error if the broker has just stopped by itself.
func (m *machine) signal(signal syscall.Signal) error {
	if err := m.process.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// end needs mu. It returns once the process is gone.
func (m *machine) end(signal syscall.Signal) error {
	m.process.doomed.Store(true)
	if err := m.signal(signal); err != nil {
		return err
	}
	select {
	case <-m.process.exited:
		return nil
	case <-time.After(recovery):
		_ = m.signal(syscall.SIGQUIT) // puts its goroutines in its log
		<-m.process.exited
		return fmt.Errorf("%v did not stop within %v", m, recovery)
	}
}

// whileDown ends the broker with a signal, and starts it again after meanwhile.
func (m *machine) whileDown(signal syscall.Signal, meanwhile func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return errors.Join(m.end(signal), meanwhile(), m.start())
}

func (m *machine) whilePaused(wait func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	err := m.signal(syscall.SIGSTOP)
	wait()
	return errors.Join(err, m.signal(syscall.SIGCONT))
}

// whileFull takes every free byte of the disk, the broker's reserve too, while wait runs.
func (m *machine) whileFull(wait func()) error {
	filler, err := appendTo(m.disk, "filler")
	if err != nil {
		return err
	}
	m.diskFull.Store(true)
	defer m.diskFull.Store(false)
	m.fillings.Add(1)
	for block := make([]byte, 1<<20); err == nil; {
		_, err = filler.Write(block)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = nil
		wait()
	}
	return errors.Join(err, filler.Close(), os.Remove(filler.Name()))
}

// shutDown stops the broker for good, which must go cleanly.
func (m *machine) shutDown() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.end(syscall.SIGTERM); err != nil {
		return err
	}
	if state := m.process.ProcessState; !state.Success() {
		return fmt.Errorf("%v was asked to stop, and ended with %v", m, state)
	}
	return nil
}
