//go:build kafka

package takeover

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"

	"gregor/broker"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

const serverProperties = `broker.id=%d
listeners=PLAINTEXT://%s
log.dirs=%s
zookeeper.connect=%s/kafka
zookeeper.session.timeout.ms=6000
num.network.threads=2
num.io.threads=4
delete.topic.enable=true
auto.leader.rebalance.enable=false
controlled.shutdown.retry.backoff.ms=200
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=3
transaction.state.log.num.partitions=3
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=4194304
`

const logSettings = `log4j.rootLogger=WARN, out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
`

// site is three brokers' files, which Kafka and Gregor take turns to run on.
type site struct {
	t            *testing.T
	dir, jars    string
	addrs, files []string
}

func newSite(t *testing.T, release apache.Release) *site {
	t.Helper()
	jars, err := release.Jars(t.Context(), "../../build/kafka", t.Output())
	probe.Must(t, err)
	s, zooKeeper := &site{t: t, dir: t.TempDir(), jars: jars}, zktest.Apache(t)
	probe.Must(t, os.WriteFile(filepath.Join(s.dir, "log4j.properties"), []byte(logSettings), 0o600))
	for id := range 3 {
		addr, logDir := zktest.FreeAddr(t), filepath.Join(s.dir, fmt.Sprint(id))
		s.addrs, s.files = append(s.addrs, addr), append(s.files, logDir+".properties")
		probe.Must(t, os.WriteFile(s.files[id], fmt.Appendf(nil, serverProperties, id, addr, logDir, zooKeeper), 0o600))
	}
	return s
}

// runKafka returns what stops the brokers, one by one, or kills them all at once.
func (s *site) runKafka() (stop func(clean bool)) {
	s.t.Helper()
	var running []*zktest.JVM
	for _, file := range s.files {
		jvm, err := zktest.StartJVM(s.t, file+".out", "-Xmx512m", "-Djava.io.tmpdir="+s.dir,
			"-Dlog4j.configuration=file:"+filepath.Join(s.dir, "log4j.properties"), "-cp", filepath.Join(s.jars, "*"), "kafka.Kafka", file)
		probe.Must(s.t, err)
		running = append(running, jvm)
		s.t.Cleanup(func() {
			if s.t.Failed() {
				s.t.Logf("Kafka on %s printed:\n%.20000s", file, jvm.Printed())
			}
		})
	}
	awaitHealth(s.t, s.addrs)
	return func(clean bool) {
		for _, jvm := range running {
			if clean {
				probe.Must(s.t, jvm.Signal(syscall.SIGTERM))
				<-jvm.Exited
			} else {
				probe.Must(s.t, jvm.Kill())
			}
		}
		for _, jvm := range running {
			<-jvm.Exited
		}
	}
}

func (s *site) runGregor() (stop func()) {
	s.t.Helper()
	logger := logrus.New()
	logger.SetOutput(s.t.Output())
	running, errs := make([]*broker.Broker, len(s.files)), make([]error, len(s.files))
	var starting sync.WaitGroup
	for i, file := range s.files {
		settings, err := conf.Load(conf.Sources{File: file})
		probe.Must(s.t, err)
		starting.Go(func() { running[i], errs[i] = broker.Start(s.t.Context(), settings, broker.Options{Logger: logger}) })
	}
	starting.Wait()
	stop = func() {
		for _, b := range running {
			if b != nil {
				probe.Must(s.t, b.Close())
			}
		}
	}
	s.t.Cleanup(stop)
	for _, err := range errs {
		probe.Must(s.t, err)
	}
	awaitHealth(s.t, s.addrs)
	return stop
}
