package broker_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func connect(t *testing.T, addr string) *zkclient.Session {
	session, err := zkclient.Connect(t.Context(), zkclient.Config{Servers: []string{addr}, SessionTimeout: time.Minute})
	must(t, err)
	t.Cleanup(session.Close)
	return session
}

// rawZooKeeper is for writing what no Gregor broker would.
func rawZooKeeper(t *testing.T, addr string) *zk.Conn {
	conn, _, err := zk.Connect([]string{addr}, time.Minute, zk.WithLogInfo(false), zk.WithLogger(quiet{}))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

type quiet struct{}

func (quiet) Printf(string, ...any) {}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// usedDir returns the log dir of a stopped broker 0 that has the topic "first".
func usedDir(t *testing.T, overrides ...string) string {
	dir := t.TempDir()
	b := start(t, nil, append(overrides, "log.dirs="+dir)...)
	dial(t, b).createTopic("first")
	must(t, b.Close())
	return dir
}

func TestRefusedStartsNameCauseAndRemedy(t *testing.T) {
	for _, c := range []struct {
		name  string
		setup func(t *testing.T) []string
		want  []string
	}{
		{"a taken port", func(t *testing.T) []string {
			return []string{"listeners=PLAINTEXT://" + listen(t).Addr().String()}
		}, []string{"port is taken", "listeners"}},
		{"a locked log dir", func(t *testing.T) []string {
			return []string{"log.dirs=" + start(t, nil).Settings().LogDirs[0]}
		}, []string{"locked", "log.dirs"}},
		{"a broker id in use", func(t *testing.T) []string {
			return []string{"zookeeper.connect=" + start(t, nil).Settings().ZooKeeper.Connect, "zookeeper.session.timeout.ms=1000"}
		}, []string{"broker id 0 is in use", "broker.id"}},
		{"another broker's address", func(t *testing.T) []string {
			b := start(t, nil)
			return []string{"zookeeper.connect=" + b.Settings().ZooKeeper.Connect, "zookeeper.session.timeout.ms=1000", "broker.id=1", "advertised.listeners=PLAINTEXT://" + b.Addr()}
		}, []string{"broker 0 already advertises", "advertised.listeners"}},
		{"another broker's log dir", func(t *testing.T) []string {
			return []string{"log.dirs=" + usedDir(t), "broker.id=1"}
		}, []string{"belongs to broker 0", "broker.id=0"}},
		{"another cluster's log dir", func(t *testing.T) []string {
			return []string{"log.dirs=" + usedDir(t), "zookeeper.connect=" + start(t, nil, "broker.id=1").Settings().ZooKeeper.Connect}
		}, []string{"belongs to cluster", "zookeeper.connect"}},
		{"logs and an empty ZooKeeper", func(t *testing.T) []string {
			return []string{"log.dirs=" + usedDir(t), "zookeeper.connect=" + zktest.Embedded(t)}
		}, []string{"holds none", "zookeeper.connect"}},
		{"logs without their embedded store", func(t *testing.T) []string {
			return []string{"log.dirs=" + usedDir(t, "zookeeper.connect="+zktest.Embedded(t))}
		}, []string{"zookeeper.db", "log.dirs"}},
		{"a ZooKeeper on the embedded port", func(t *testing.T) []string {
			return []string{"zookeeper.embedded.listen=" + zktest.Embedded(t)}
		}, []string{"is taken", "zookeeper.connect=127.0.0.1:"}},
		{"an unreachable ZooKeeper", func(t *testing.T) []string {
			l := listen(t)
			must(t, l.Close())
			return []string{"zookeeper.connect=" + l.Addr().String(), "zookeeper.connection.timeout.ms=200"}
		}, []string{"cannot reach ZooKeeper"}},
		{"a web server for ZooKeeper", func(t *testing.T) []string {
			server := httptest.NewServer(http.NotFoundHandler())
			t.Cleanup(server.Close)
			return []string{"zookeeper.connect=" + server.Listener.Addr().String(), "zookeeper.connection.timeout.ms=1000"}
		}, []string{"no ZooKeeper answers"}},
		{"a broker for ZooKeeper", func(t *testing.T) []string {
			return []string{"zookeeper.connect=" + start(t, nil).Addr(), "zookeeper.connection.timeout.ms=1000"}
		}, []string{"no ZooKeeper answers"}},
		{"a live Apache Kafka broker", func(t *testing.T) []string {
			addr := zktest.Embedded(t)
			registerKafka(t, addr, start(t, nil).Addr())
			return []string{"zookeeper.connect=" + addr}
		}, []string{"broker 5", "is Apache Kafka", "stop every Kafka broker"}},
		{"loopback in a cluster on other hosts", func(t *testing.T) []string {
			addr := zktest.Embedded(t)
			session := connect(t, addr)
			must(t, session.CreateBasePaths(t.Context()))
			// The address is compared with this machine's, and never dialled.
			_, err := session.Register(t.Context(), zkclient.Broker{ID: 5, DiskIDs: []zkclient.UUID{{1}}, Endpoints: []zkclient.Endpoint{
				{Listener: "PLAINTEXT", SecurityProtocol: "PLAINTEXT", Host: "2001:db8::5", Port: 9092},
			}})
			must(t, err)
			return []string{"zookeeper.connect=" + addr}
		}, []string{"broker 5", "cannot reach", "advertised.listeners"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			fresh := t.TempDir()
			_, err := tryStart(t, nil, append([]string{"log.dirs=" + fresh}, c.setup(t)...)...)
			if err == nil {
				t.Fatal("the broker started")
			}
			for _, want := range c.want {
				if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
					t.Errorf("%q is not one line with %q", err, want)
				}
			}
			if _, err := os.Stat(filepath.Join(fresh, "meta.properties")); err == nil {
				t.Error("the refused broker claimed its log dir")
			}
		})
	}
}

func TestGeneratedIDAndEmbeddedStoreAreFoundAgain(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	b := start(t, nil, "broker.id=-1", "log.dirs="+first+","+second)
	dial(t, b).createTopic("first")
	must(t, b.Close())
	b = start(t, nil, "broker.id=-1", "log.dirs="+second+","+first)
	if id := b.Settings().ID; id != 1001 || dial(t, b).highWatermark() != 0 {
		t.Errorf("the broker came back as %d, or without its topic", id)
	}
}

func TestBrokerBehindAPortMappingStarts(t *testing.T) {
	outside := listen(t)
	must(t, outside.Close())
	b := start(t, nil, "advertised.listeners=PLAINTEXT://"+outside.Addr().String())
	conn, err := net.Dial("tcp", b.Settings().Listeners[0].Address())
	must(t, err)
	defer conn.Close()
	client{t, protocol.NewConn(conn, "test")}.createTopic("first")
}

func TestBrokerServesThroughSessionExpiryAndRejoins(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		proxy := zktest.NewProxy(t, addr)
		c := dial(t, start(t, nil, "zookeeper.connect="+proxy.Addr(), "zookeeper.session.timeout.ms=1000"))
		c.createTopic("first")
		observer := connect(t, addr)
		before, err := observer.Broker(t.Context(), 0)
		must(t, err)
		proxy.Cut()
		must(t, observer.AwaitDeregistration(t.Context(), 0, before.Epoch))
		if code := c.produce(-1, long); code != protocol.None {
			t.Errorf("without ZooKeeper, a write got %v", code)
		}
		proxy.Restore()
		eventually(t, "the partition has a new leader epoch", func() bool { return c.metadata().Topics[0].Partitions[0].LeaderEpoch > 0 })
		c.createTopic("second")

		stale := &kmsg.UpdateMetadataRequest{ControllerEpoch: 99, BrokerEpoch: before.Epoch}
		if code := protocol.Code(c.request(stale).(*kmsg.UpdateMetadataResponse).ErrorCode); code != protocol.StaleBrokerEpoch {
			t.Errorf("a request for the previous life got %v", code)
		}
		stale.ControllerEpoch, stale.BrokerEpoch = 1, 1<<62
		if code := protocol.Code(c.request(stale).(*kmsg.UpdateMetadataResponse).ErrorCode); code != protocol.StaleControllerEpoch {
			t.Errorf("a request from the previous controller got %v", code)
		}
	})
}

func TestBrokerStopsWhenAnotherTakesItsRegistration(t *testing.T) {
	b := start(t, nil)
	session := connect(t, b.Settings().ZooKeeper.Connect)
	present, err := session.Broker(t.Context(), 0)
	must(t, err)
	_, err = session.ReplaceRegistration(t.Context(), present, present)
	must(t, err)
	if <-b.Done(); b.Err() == nil || !strings.Contains(b.Err().Error(), "broker id 0 is in use") {
		t.Errorf("got %v", b.Err())
	}
}

// registerKafka does what Apache Kafka's broker 5 would, and returns its session.
func registerKafka(t *testing.T, zooKeeper, advertised string) *zk.Conn {
	t.Helper()
	must(t, connect(t, zooKeeper).CreateBasePaths(t.Context()))
	session := rawZooKeeper(t, zooKeeper)
	registration := `{"version":4,"listener_security_protocol_map":{"PLAINTEXT":"PLAINTEXT"},"endpoints":["PLAINTEXT://` + advertised + `"]}`
	_, err := session.Create("/brokers/ids/5", []byte(registration), zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
	must(t, err)
	return session
}

func TestAKilledKafkaIsWaitedOutThoughItsSuccessorHoldsItsPortAndTakesItsID(t *testing.T) {
	t.Parallel()
	zooKeeper, successor := zktest.Embedded(t), listen(t)
	former := start(t, nil)
	gregor, _, err := rawZooKeeper(t, former.Settings().ZooKeeper.Connect).Get("/brokers/ids/0")
	must(t, former.Close())
	must(t, err)
	kafka := registerKafka(t, zooKeeper, successor.Addr().String())
	go func() {
		probe, err := successor.Accept()
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, probe)
		_ = probe.Close()
		time.Sleep(2 * time.Second) // longer than a live broker is given
		// In one write, as a broker that looks a moment late would find it. If that fails, so does the start.
		_, _ = kafka.Multi(&zk.DeleteRequest{Path: "/brokers/ids/5", Version: -1},
			&zk.CreateRequest{Path: "/brokers/ids/5", Data: gregor, Acl: zk.WorldACL(zk.PermAll), Flags: zk.FlagEphemeral})
	}()
	start(t, nil, "zookeeper.connect="+zooKeeper)
}
