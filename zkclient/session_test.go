package zkclient_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"gregor/zkclient"
)

// listen serves each connection with handle until the test ends.
func listen(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func staySilent(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

func answerInHTTP(conn net.Conn) {
	_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
	staySilent(conn)
}

// nowhere is an address that refuseNowhere never dials.
const nowhere = "nowhere.invalid:2181"

func refuseNowhere(ctx context.Context, network, address string) (net.Conn, error) {
	if address == nowhere {
		return nil, &net.OpError{Op: "dial", Err: &net.DNSError{Err: "no such host", Name: "nowhere.invalid"}}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	for _, test := range []struct {
		name, addr string
		timeout    time.Duration
		want       error
		mentions   string
	}{
		{"unreachable", nowhere, 200 * time.Millisecond, zkclient.ErrUnreachable, "no such host; start ZooKeeper"},
		{"silent", listen(t, staySilent), time.Second, zkclient.ErrNotZooKeeper, "does not reply"},
		{"closing", listen(t, func(net.Conn) {}), time.Second, zkclient.ErrNotZooKeeper, "closes them"},
		{"HTTP, without waiting", listen(t, answerInHTTP), time.Hour, zkclient.ErrNotZooKeeper, `"HTTP"`},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			_, err := zkclient.Connect(ctx, zkclient.Config{
				Servers: []string{test.addr}, SessionTimeout: patience, ConnectionTimeout: test.timeout, Dial: refuseNowhere, Logger: quiet(),
			})
			failsWith(t, err, test.want)
			if text := err.Error(); !strings.Contains(text, test.mentions) || !strings.Contains(text, test.addr) || strings.Contains(text, "\n") {
				t.Errorf("want one line with %q and the address, got: %v", test.mentions, err)
			}
		})
	}
}

func chrootIsCreatedByBrokersOnly(t *testing.T, z *tree) {
	cfg := z.config()
	cfg.Chroot, cfg.CreateChroot = z.chroot+"/prod/kafka", false
	_, err := zkclient.Connect(z.ctx, cfg)
	failsWith(t, err, zkclient.ErrNoChroot)
	equal(t, z.exists(""), false)

	cfg.CreateChroot = true
	broker := z.connectWith(cfg)
	check(t, broker.CreateBasePaths(z.ctx))
	check(t, broker.CreateBasePaths(z.ctx))
	equal(t, z.exists("/prod/kafka/brokers/ids"), true)

	cfg.CreateChroot = false
	z.connectWith(cfg)
}

func deadAndForeignServersInTheListAreSkipped(t *testing.T, z *tree) {
	cfg := z.config()
	cfg.Servers, cfg.Dial = []string{nowhere, listen(t, answerInHTTP), z.addr}, refuseNowhere
	for range 5 { // the list is shuffled
		check(t, z.connectWith(cfg).CreateBasePaths(z.ctx))
	}
}

func sessionSurvivesALostConnection(t *testing.T, z *tree) {
	session, proxy := z.connectByProxy(patience)
	epoch, err := session.Register(z.ctx, gregor(1))
	check(t, err)
	proxy.Cut()
	proxy.Restore()
	broker, err := session.Broker(z.ctx, 1)
	check(t, err)
	equal(t, broker.Epoch, epoch)
	equal(t, broker.Session, session.ID())

	session.Close()
	failsWith(t, session.Err(), zkclient.ErrClosed)
	equal(t, z.exists("/brokers/ids/1"), false)
}

func sessionExpiresWhileCutOff(t *testing.T, z *tree) {
	session, proxy := z.connectByProxy(time.Second)
	proxy.Stall()
	_, err := session.TopicNames(z.ctx)
	failsWith(t, err, zkclient.ErrExpired)
	await(z, "the end of the session", session.Done())
}

func writeQueuedBeforeExpiryNeverLands(t *testing.T, z *tree) {
	session, proxy := z.connectByProxy(time.Second)
	_, err := session.Register(z.ctx, gregor(1))
	check(t, err)
	proxy.Cut()
	failsWith(t, session.CreateTopic(z.ctx, newTopic("late", 1), nil), zkclient.ErrExpired)
	z.eventually("the server to expire the session", func() bool { return !z.exists("/brokers/ids/1") })
	proxy.Restore()
	session.Close()
	equal(t, z.exists("/brokers/topics/late"), false)
}

func sessionEndedByTheServerIsNotReplaced(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	check(t, session.CreateBasePaths(z.ctx))
	wire.spoilPassword.Store(true)
	wire.current.Load().Close()
	failsWith(t, session.CreateTopic(z.ctx, newTopic("late", 1), nil), zkclient.ErrExpired)
	session.Close()
	equal(t, z.exists("/brokers/topics/late"), false)
}

func callHonoursItsContext(t *testing.T, z *tree) {
	session, proxy := z.connectByProxy(patience)
	proxy.Stall()
	ctx, cancel := context.WithTimeout(z.ctx, 10*time.Millisecond)
	defer cancel()
	_, err := session.TopicNames(ctx)
	failsWith(t, err, context.DeadlineExceeded)
	proxy.Restore()
	_, err = session.TopicNames(z.ctx)
	check(t, err)
}

func watchFiresForAChangeMadeWhileDisconnected(t *testing.T, z *tree) {
	session, proxy := z.connectByProxy(patience)
	watcher := session.NewWatcher()
	defer watcher.Close()
	for _, name := range strings.Split("abcdef", "") { // the first finds no parent to watch
		_, err := watcher.TopicNames(z.ctx)
		check(t, err)
		proxy.Cut()
		read := make(chan error)
		go func() { // its reply must not overtake the renewal of the watch
			_, err := session.Brokers(z.ctx)
			read <- err
		}()
		z.put("/brokers/topics/"+name, "{}")
		proxy.Restore()
		await(z, "the watch", watcher.Changed())
		equal(t, watcher.Take(), zkclient.Changes{TopicNames: true})
		check(t, <-read)
	}
}

func repeatedReadsSetOneWatch(t *testing.T, z *tree) {
	z.put("/brokers/topics/a", "{}")
	session, wire := z.connectByWire()
	var watchers []*zkclient.Watcher
	for range 5 {
		watcher := session.NewWatcher()
		defer watcher.Close()
		_, err := watcher.Topics(z.ctx, []string{"a"})
		check(t, err)
		watchers = append(watchers, watcher)
	}
	equal(t, wire.watchesSet.Load(), 1)
	z.remove("/brokers/topics/a")
	for _, watcher := range watchers {
		await(z, "the watch", watcher.Changed())
		equal(t, watcher.Take(), zkclient.Changes{Topics: []string{"a"}})
	}
}

func requestThatAlwaysBreaksTheConnectionFails(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	wire.repliesToLose.Store(1000)
	failsWith(t, session.CreateBasePaths(z.ctx), zkclient.ErrConnectionLost)
	check(t, session.Err())
	_, err := session.TopicNames(z.ctx)
	check(t, err)
}
