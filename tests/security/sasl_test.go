package security

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	kgoscram "github.com/twmb/franz-go/pkg/sasl/scram"

	"gregor/broker/brokertest"
	"gregor/broker/security/sasl"
	"gregor/conf"
	"gregor/protocol"
	"gregor/tests/internal/probe"
)

func wantServedAfterLogin(t *testing.T, conn *probe.Conn) {
	t.Helper()
	if len(probe.Ask[*kmsg.MetadataResponse](conn, 1, probe.MetadataRequest()).Brokers) == 0 {
		t.Error("the metadata names no broker")
	}
}

func TestSASLAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{})
	for _, mechanism := range saslMechanisms {
		login := saslLogin(mechanism, "alice", saslPassword)
		for version := range int16(3) {
			conn := c.Dial(t)
			probe.Code(t, "ApiVersions", probe.Ask[*kmsg.ApiVersionsResponse](conn, 0, &kmsg.ApiVersionsRequest{}).ErrorCode, nil)
			response := conn.TryLogIn(version, login)
			probe.Code(t, mechanism, response.ErrorCode, nil)
			probe.Equal(t, "lifetime", response.SessionLifetimeMillis, 0)
			wantServedAfterLogin(t, conn)
		}

		conn := c.Dial(t)
		conn.Handshake(0, mechanism)
		session, token, err := login.Authenticate(t.Context(), "")
		for done := false; err == nil && !done; {
			conn.SendToken(token)
			done, token, err = session.Challenge(conn.ReceiveToken())
		}
		probe.Must(t, err)
		wantServedAfterLogin(t, conn)
	}
}

func TestSASLLetsNothingElseThroughUntilItIsDone(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{})
	authenticate := func(token string) *kmsg.SASLAuthenticateRequest {
		return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)}
	}
	create := probe.CreateTopicsRequest(probe.NewTopic(1, nil))
	for name, prelude := range map[string]func(*probe.Conn){
		"no handshake":       func(*probe.Conn) {},
		"only the handshake": func(conn *probe.Conn) { conn.Handshake(1, conf.Plain) },
		"only the old one":   func(conn *probe.Conn) { conn.Handshake(0, conf.Plain) },
		"half of SCRAM": func(conn *probe.Conn) {
			conn.Handshake(1, conf.ScramSHA256)
			conn.Receive(conn.Send(1, authenticate("n,,n=alice,r=abc")))
		},
	} {
		t.Log(name)
		conn := c.Dial(t)
		prelude(conn)
		conn.Send(0, create)
		conn.ExpectHangUp()
	}

	// What is sent behind a wrong password is not read, not even the right one.
	conn := c.Dial(t)
	conn.Handshake(1, conf.Plain)
	wrong, right := conn.Prepare(1, authenticate("\x00alice\x00wrong")), conn.Prepare(1, authenticate("\x00alice\x00"+saslPassword))
	conn.Write(slices.Concat(wrong.Frame, right.Frame, conn.Prepare(0, create).Frame))
	probe.Code(t, "wrong password", conn.Receive(wrong).(*kmsg.SASLAuthenticateResponse).ErrorCode, kerr.SaslAuthenticationFailed)
	conn.ExpectHangUp()

	conn = c.Dial(t)
	conn.Send(1, authenticate("\x00alice\x00"+saslPassword))
	conn.ExpectHangUp()

	conn = c.Dial(t)
	conn.Handshake(1, conf.Plain)
	conn.Send(1, &kmsg.SASLHandshakeRequest{Mechanism: conf.ScramSHA256})
	conn.ExpectHangUp()

	probe.Equal(t, "topics", len(probe.Ask[*kmsg.MetadataResponse](c.admin(), 1, &kmsg.MetadataRequest{}).Topics), 0)
}

func TestSASLRefusals(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{"sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256"}})
	refused := func(conn *probe.Conn, response *kmsg.SASLAuthenticateResponse, want string) string {
		t.Helper()
		probe.Code(t, want, response.ErrorCode, kerr.SaslAuthenticationFailed)
		if !strings.Contains(*response.ErrorMessage, want) {
			t.Errorf("got %q, want %q", *response.ErrorMessage, want)
		}
		conn.ExpectHangUp()
		return *response.ErrorMessage
	}
	for _, mechanism := range []string{conf.Plain, conf.ScramSHA256} {
		first, second := c.Dial(t), c.Dial(t)
		probe.Equal(t, "the answer to an unknown user",
			refused(first, first.TryLogIn(2, saslLogin(mechanism, "nobody", saslPassword)), "user name or password"),
			refused(second, second.TryLogIn(2, saslLogin(mechanism, "alice", "admin-secret")), "user name or password"))
	}
	for token, want := range map[string]string{
		"admin\x00alice\x00" + saslPassword: "authorization id", "\x00nobody\x00": "empty", "\x00nopassword\x00": "empty",
		"": "with NUL between", "\x00alice\x00" + saslPassword + "\x00": "with NUL between",
	} {
		conn := c.Dial(t)
		conn.Handshake(1, conf.Plain)
		refused(conn, probe.Ask[*kmsg.SASLAuthenticateResponse](conn, 1, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)}), want)

		conn = c.Dial(t)
		conn.Handshake(0, conf.Plain)
		conn.SendToken([]byte(token))
		conn.ExpectHangUp()
	}
	conn := c.Dial(t)
	refused(conn, conn.TryLogIn(1, kgoscram.Auth{User: "alice", Pass: saslPassword, IsToken: true}.AsSha256Mechanism()), "delegation tokens")
	probe.Code(t, "one's own id", c.Dial(t).TryLogIn(1, plain.Auth{Zid: "alice", User: "alice", Pass: saslPassword}.AsMechanism()).ErrorCode, nil)

	for _, mechanism := range []string{conf.ScramSHA512, "GSSAPI", "plain", ""} {
		conn := c.Dial(t)
		response := probe.Ask[*kmsg.SASLHandshakeResponse](conn, 1, &kmsg.SASLHandshakeRequest{Mechanism: mechanism})
		probe.Code(t, mechanism, response.ErrorCode, kerr.UnsupportedSaslMechanism)
		probe.Equal(t, "mechanisms", response.SupportedMechanisms, []string{conf.Plain, conf.ScramSHA256})
		conn.ExpectHangUp()
	}
}

func TestSASLWhereNoneIsExpectedLeavesTheConnectionAsItWas(t *testing.T) {
	t.Parallel()
	for _, conn := range []*probe.Conn{probe.Start(t, nil).Dial(t), startSASL(t, brokertest.Options{}).admin()} {
		for version := range int16(2) {
			handshake := probe.Ask[*kmsg.SASLHandshakeResponse](conn, version, &kmsg.SASLHandshakeRequest{Mechanism: conf.Plain})
			probe.Code(t, "SaslHandshake", handshake.ErrorCode, kerr.IllegalSaslState)
		}
		probe.Code(t, "SaslAuthenticate", probe.Ask[*kmsg.SASLAuthenticateResponse](conn, 1, &kmsg.SASLAuthenticateRequest{}).ErrorCode, kerr.IllegalSaslState)
		wantServedAfterLogin(t, conn)
	}
}

func TestAFailedLoginWaitsForItsAnswer(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{"connection.failed.authentication.delay.ms": "3600000"}})
	conn := c.Dial(t)
	conn.Handshake(1, conf.Plain)
	conn.Send(1, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00alice\x00wrong")})
	conn.ExpectSilence()
	// Neither another client nor the broker's stop waits with it.
	wantServedAfterLogin(t, c.admin())
}

func TestFailedLoginsAreLoggedSparinglyAndWithoutPasswords(t *testing.T) {
	t.Parallel()
	hook := new(logtest.Hook)
	c := startSASL(t, brokertest.Options{LogHook: hook})
	c.admits(conf.ScramSHA512, "eve\nlevel=info", "guess-1")
	for mechanism, token := range map[string]string{conf.Plain: "alice:guess-2", conf.ScramSHA256: "\x00alice\x00guess,3,4,5"} {
		conn := c.Dial(t)
		conn.Handshake(0, mechanism)
		conn.SendToken([]byte(token))
		conn.ExpectHangUp()
	}
	const attempts = 100
	for range attempts {
		c.admits(conf.Plain, "alice", "guess-3")
	}
	var log string
	for _, entry := range hook.AllEntries() {
		log += fmt.Sprintln(entry.Message, entry.Data)
	}
	for _, setting := range c.admin().DescribeConfigs(1, &kmsg.DescribeConfigsRequest{
		IncludeSynonyms: true, Resources: probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeBroker, "0").Resources,
	}) {
		log += probe.Text(setting.Value)
		for _, synonym := range setting.ConfigSynonyms {
			log += probe.Text(synonym.Value)
		}
	}
	for text, want := range map[string]bool{
		`as "eve\nlevel=info" with SCRAM-SHA-512`: true, `as "alice" with PLAIN`: true, "wrong password": true, "127.0.0.1": true,
		"guess": false, "sesame": false, "admin-secret": false, "stored_key": false, "Closed a connection": false,
	} {
		probe.Equal(t, "whether the log and the settings have "+text, strings.Contains(log, text), want)
	}
	if n := strings.Count(log, "Refused a login"); n >= attempts {
		t.Errorf("%d refusals are logged", n)
	}
}

func TestLoggingInAgain(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{"listener.name.sasl_plaintext.connections.max.reauth.ms": "3600000"}})
	alice := saslLogin(conf.Plain, "alice", saslPassword)
	loggedIn := func() *probe.Conn {
		conn := c.Dial(t)
		probe.Equal(t, "lifetime", conn.TryLogIn(1, alice).SessionLifetimeMillis, 3600000)
		return conn
	}
	conn := loggedIn()
	probe.Equal(t, "second lifetime", conn.TryLogIn(2, alice).SessionLifetimeMillis, 3600000)
	wantServedAfterLogin(t, conn)

	probe.Code(t, "another user", conn.TryLogIn(1, saslLogin(conf.Plain, "admin", "admin-secret")).ErrorCode, kerr.SaslAuthenticationFailed)
	conn.ExpectHangUp()

	conn = loggedIn()
	handshake := probe.Ask[*kmsg.SASLHandshakeResponse](conn, 1, &kmsg.SASLHandshakeRequest{Mechanism: conf.ScramSHA256})
	probe.Code(t, "another mechanism", handshake.ErrorCode, kerr.UnsupportedSaslMechanism)
	conn.ExpectHangUp()

	conn = loggedIn()
	conn.Handshake(1, conf.Plain)
	conn.Send(1, probe.MetadataRequest())
	conn.ExpectHangUp()
}

func TestAnExpiredLoginIsGoodOnlyForAnother(t *testing.T) {
	t.Parallel()
	const lifetime = 3 * time.Second
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{"connections.max.reauth.ms": fmt.Sprint(lifetime.Milliseconds())}})
	login := conf.Login{Mechanism: conf.ScramSHA256, Username: "alice", Password: saslPassword}
	expired, renewed := c.admin(), c.admin()
	socket, err := net.Dial("tcp", c.Addr())
	probe.Must(t, err)
	defer socket.Close()
	asBroker, err := sasl.Authenticate(t.Context(), socket, login)
	probe.Must(t, err)

	time.Sleep(lifetime) // the condition itself
	expired.Send(1, probe.MetadataRequest())
	expired.ExpectHangUp()
	probe.Code(t, "late login", renewed.TryLogIn(1, saslLogin(conf.Plain, "admin", "admin-secret")).ErrorCode, nil)
	wantServedAfterLogin(t, renewed)
	_, err = protocol.NewConn(asBroker, "broker").Request(t.Context(), probe.MetadataRequest())
	probe.Must(t, err)
}

func TestAMechanismsOwnLimitOnLoginsBeatsTheListeners(t *testing.T) {
	t.Parallel()
	c := startSASL(t, brokertest.Options{Settings: probe.Settings{
		"listener.name.sasl_plaintext.connections.max.reauth.ms":               "3600000",
		"listener.name.sasl_plaintext.scram-sha-256.connections.max.reauth.ms": "1",
		"listener.name.sasl_plaintext.scram-sha-512.connections.max.reauth.ms": "0",
	}})
	for mechanism, lifetime := range map[string]int64{conf.Plain: 3600000, conf.ScramSHA256: 1, conf.ScramSHA512: 0} {
		probe.Equal(t, mechanism, c.Dial(t).TryLogIn(1, saslLogin(mechanism, "alice", saslPassword)).SessionLifetimeMillis, lifetime)
	}
}
