//go:build compat && linux

package chaos

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"gregor/storage/vfs"
	"gregor/tests/history"
	"gregor/tests/internal/probe"
)

// sessionTimeout is short, so that some faults outlast a session and others do not.
const sessionTimeout = 4 * time.Second

var commonSettings = probe.Settings{
	"zookeeper.session.timeout.ms": strconv.FormatInt(sessionTimeout.Milliseconds(), 10), "zookeeper.connection.timeout.ms": "60000",
	"replica.lag.time.max.ms": "3000", "replica.socket.timeout.ms": "4000", "replica.fetch.backoff.ms": "200",
	"min.insync.replicas": "2", "transaction.state.log.min.isr": "2", "group.initial.rebalance.delay.ms": "0",
	"offsets.topic.num.partitions": "3", "offsets.topic.replication.factor": "3", "offsets.topic.segment.bytes": "65536",
	"transaction.state.log.num.partitions": "3", "transaction.state.log.replication.factor": "3", "transaction.state.log.segment.bytes": "65536",
	"log.cleaner.delete.retention.ms": "2000", "log.segment.delete.delay.ms": "500",
}

// cluster is a broker on each host, with empty disks and a ZooKeeper tree of their own.
type cluster struct {
	t                        *testing.T
	site                     *site
	program, zooKeeper, logs string
	machines                 []*machine
	// journal has the faults and the clients' troubles, on the clock of the brokers' logs.
	journal *log.Logger
}

// startCluster gives each broker the directory that newDisk returns.
func (s *site) startCluster(t *testing.T, name, program string, newDisk func() string, more probe.Settings) *cluster {
	c := &cluster{t: t, site: s, program: program, zooKeeper: s.ensemble.connectString(name), logs: logDir(t, s.logs, name)}
	journal, err := appendTo(c.logs, "journal.log")
	probe.Must(t, err)
	t.Cleanup(func() { _ = journal.Close() })
	c.journal = log.New(journal, "", log.Ltime|log.Lmicroseconds)

	for _, h := range s.network.hosts {
		m := &machine{host: h, cluster: c, home: t.TempDir(), disk: newDisk()}
		settings := fmt.Appendf(nil, "broker.id=%d\nlisteners=PLAINTEXT://%s\nlog.dirs=%s\nzookeeper.connect=%s\n", h, h.addr(), m.logDir(), c.zooKeeper)
		for _, group := range []probe.Settings{commonSettings, history.Settings(), more} {
			for key, value := range group {
				settings = fmt.Appendf(settings, "%s=%s\n", key, value)
			}
		}
		probe.Must(t, os.WriteFile(m.settingsFile(), settings, 0o600))
		m.mu.Lock()
		err := m.start()
		m.mu.Unlock()
		probe.Must(t, err)
		t.Cleanup(func() { c.dismantle(m) })
		c.machines = append(c.machines, m)
	}
	probe.Must(t, retry(recovery, c.checkServing))
	return c
}

func (c *cluster) checkServing() error {
	for _, m := range c.machines {
		m.mu.Lock()
		p := m.process
		m.mu.Unlock()
		if !m.hasServed(p) {
			return fmt.Errorf("%v has not started", m)
		}
	}
	return nil
}

// dismantle keeps the log dir of a test that has failed.
func (c *cluster) dismantle(m *machine) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.end(syscall.SIGKILL); err != nil {
		c.t.Error(err)
	}
	for line := range bytes.Lines(m.printed()) {
		if bytes.HasPrefix(line, []byte("fatal error: ")) || bytes.Contains(bytes.ToLower(line), []byte("panic")) {
			c.t.Errorf("%v: %s", m, line)
			break
		}
	}
	if c.t.Failed() {
		if err := os.CopyFS(filepath.Join(c.logs, m.String()), os.DirFS(m.logDir())); err != nil {
			c.t.Log(err)
		}
	}
}

func (c *cluster) addrs() (addrs []string) {
	for _, m := range c.machines {
		addrs = append(addrs, m.addr())
	}
	return addrs
}

func (c *cluster) startWorkloads(seed uint64) *history.Run {
	run, err := history.Start(c.t.Context(), history.Options{Addrs: c.addrs(), Seed: seed, Patience: recovery, Logf: c.journal.Printf})
	probe.Must(c.t, err)
	c.t.Cleanup(run.Close)
	return run
}

// judge stops the brokers, and holds the history against their disks.
func (c *cluster) judge(h *history.History) history.Summary {
	c.journal.Print("the brokers are stopped")
	disks := map[int32]history.Disk{}
	for _, m := range c.machines {
		if err := m.shutDown(); err != nil {
			c.t.Error(err)
		}
		disks[int32(m.host)] = history.Disk{FS: vfs.OS{}, LogDirs: []string{m.logDir()}}
	}
	probe.Must(c.t, h.Inspect(disks))
	for _, violation := range h.Check() {
		c.t.Error(violation)
	}
	s := h.Summary()
	if !c.t.Failed() && min(s.Acknowledged, s.Reads, s.Committed, s.Commits, s.Copied) == 0 {
		c.t.Errorf("some workload did nothing: %s", describe(s))
	}
	return s
}

// describe leaves out elections, which only a simulation can see.
func describe(s history.Summary) string {
	return fmt.Sprintf("%d records acknowledged and %d read; %d transactions committed, %d aborted and %d in doubt; %d offset commits",
		s.Acknowledged, s.Reads, s.Committed, s.Aborted, s.InDoubt, s.Commits)
}
