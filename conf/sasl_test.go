package conf

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// saslBase has brokers talk in plain text, beside a listener for clients that needs the rest.
const saslBase = "listeners=PLAINTEXT://:9092,SASL_PLAINTEXT://:9093\n"

// saslOnly has brokers log in to each other.
const saslOnly = "listeners=SASL_PLAINTEXT://:9093\ninter.broker.listener.name=SASL_PLAINTEXT\n"

// withClasses spells out the login modules.
var withClasses = strings.NewReplacer("<plain>", plainLoginModule+" required", "<scram>", scramLoginModule+" required").Replace

func jaasFile(t *testing.T, content string) string {
	return "KAFKA_OPTS=-Xmx1g -D" + jaasFileProperty + "=" + writeFile(t, withClasses(content))
}

func loadSASL(t *testing.T, lines string, environ ...string) (*Broker, error) {
	return Load(Sources{File: writeFile(t, withRequired(withClasses(lines))), Environ: environ, Home: home})
}

func TestSASLFromProperties(t *testing.T) {
	b := mustLoad(t, withClasses(`listeners=IN://:9092,OUT://:9093
		listener.security.protocol.map=IN:SASL_PLAINTEXT,OUT:SASL_PLAINTEXT
		inter.broker.listener.name=IN
		sasl.enabled.mechanisms=plain, SCRAM-SHA-256,PLAIN
		sasl.mechanism.inter.broker.protocol=SCRAM-SHA-512
		connection.failed.authentication.delay.ms=7
		sasl.server.max.receive.size=2000
		listener.name.out.connections.max.reauth.ms=60000
		listener.name.in.sasl.enabled.mechanisms=SCRAM-SHA-512
		listener.name.in.scram-sha-512.sasl.jaas.config=<scram> username="broker" password="a\\"b # c";
		listener.name.out.plain.sasl.jaas.config=<plain> \
			user_alice="a" \
			"user_bob@example.com"="b";`))
	wantNotices(t, b.Notices)
	wantEqual(t, b.SASL, SASL{
		Listeners: map[string]SASLListener{
			"IN":  {Mechanisms: []string{ScramSHA512}, SessionLifetimes: map[string]time.Duration{ScramSHA512: 0}},
			"OUT": {[]string{Plain, ScramSHA256}, map[string]string{"alice": "a", "bob@example.com": "b"}, map[string]time.Duration{Plain: time.Minute, ScramSHA256: time.Minute}},
		},
		InterBroker: Login{ScramSHA512, "broker", `a"b # c`}, FailureDelay: 7 * time.Millisecond, MaxReceiveBytes: 2000,
	})
}

func TestSASLFromVariablesInEverySpelling(t *testing.T) {
	for _, scope := range []string{
		"SASL__PLAINTEXT_SCRAM___SHA___256", "SASL_PLAINTEXT_SCRAM___SHA___256", "SASL_PLAINTEXT_SCRAM-SHA-256",
		"SASL_PLAINTEXT_SCRAM_SHA_256", "SASL_PLAINTEXT_SCRAM__SHA__256", "SASL__PLAINTEXT_SCRAMSHA256",
	} {
		b, err := loadSASL(t, saslOnly+`listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config=<scram> username=file password=x;`,
			"KAFKA_SASL_ENABLED_MECHANISMS=SCRAM-SHA-256", "KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL=SCRAM-SHA-256",
			withClasses("KAFKA_LISTENER_NAME_"+scope+"_SASL_JAAS_CONFIG=<scram>\n username=\"variable\"\n password=\"y\";\n"))
		if err != nil {
			t.Fatalf("%s: %v", scope, err)
		}
		wantEqual(t, b.SASL.InterBroker, Login{ScramSHA256, "variable", "y"})
	}
}

func TestPlainUsersComeFromTheStrongestSourceAlone(t *testing.T) {
	const prefix = "\nlistener.name.sasl_plaintext."
	sources := []struct{ user, lines, sections string }{
		{user: "mechanism", lines: prefix + "plain.sasl.jaas.config=<plain> user_mechanism=x;"},
		{user: "own", sections: "sasl_plaintext.KafkaServer { <plain> user_own=x; };"},
		{user: "shared", sections: "KafkaServer { <scram> user_scram=x; <plain> user_shared=x; <plain> user_shared=later; };"},
		{user: "listener", lines: prefix + "sasl.jaas.config=<plain> user_listener=x;"},
		{user: "bare", lines: "\nsasl.jaas.config=<plain> user_bare=x;"},
	}
	for i, strongest := range sources {
		lines, sections := saslBase+"sasl.enabled.mechanisms=PLAIN", ""
		for _, source := range sources[i:] {
			lines, sections = lines+source.lines, sections+source.sections
		}
		b := mustLoad(t, withClasses(lines), jaasFile(t, sections))
		wantEqual(t, b.SASL.Listeners["SASL_PLAINTEXT"].PlainPasswords, map[string]string{strongest.user: "x"})
	}
}

func TestSASLThatCannotWorkStopsTheStart(t *testing.T) {
	const (
		plain = "sasl.enabled.mechanisms=PLAIN\nlistener.name.sasl_plaintext.plain.sasl.jaas.config="
		scram = "sasl.enabled.mechanisms=SCRAM-SHA-256\n"
		inter = "\nsasl.mechanism.inter.broker.protocol="
	)
	for lines, want := range map[string]string{
		saslBase: "set sasl.enabled.mechanisms to",
		saslBase + scram + "listener.name.sasl_plaintext.sasl.enabled.mechanisms=": "has no mechanism",
		saslBase + "sasl.enabled.mechanisms=SCRAM-SHA-256,OAUTHBEARER":             `does not have "OAUTHBEARER"`,
		saslBase + "listener.name.sasl_plaintext.sasl.enabled.mechanisms=GSSAPI":   "Kerberos",
		saslBase + "sasl.enabled.mechanisms=PLAIN":                                 "set listener.name.sasl_plaintext.plain.sasl.jaas.config=",
		saslBase + plain + `<plain>` + "\n" + `user_a="hunter2";`:                  `:3: listener.name.sasl_plaintext.plain.sasl.jaas.config: it ends too soon`,
		saslBase + plain + `com.example.LdapLoginModule required key="hunter2";`:   "does not have com.example.LdapLoginModule",
		saslBase + plain + `hunter2 required;`:                                     "does not have this login module",

		saslBase + scram + "delegation.token.secret.key=hunter2":                                                  "no delegation tokens",
		saslBase + scram + "sasl.login.class=a.B":                                                                 "cannot load Java classes",
		saslBase + scram + "listener.name.sasl_plaintext.scram-sha-256.sasl.server.callback.handler.class=a.Ldap": "cannot load Java classes",

		saslOnly + scram:                           "set sasl.mechanism.inter.broker.protocol to SCRAM-SHA-256",
		saslOnly + scram + inter + "PLAIN":         "must be SCRAM-SHA-256",
		saslOnly + scram + inter + "SCRAM-SHA-256": "this one has no login",

		saslOnly + plain + `<plain> user_a="hunter2";` + inter + "PLAIN":                               `needs username="..."`,
		saslOnly + plain + `<plain> username=a user_a="hunter2";` + inter + "PLAIN":                    "no password",
		saslOnly + plain + `<plain> username=a password=hunter2 user_a=other;` + inter + "PLAIN":       "could not log in to itself",
		saslOnly + plain + `<plain> username=a password=hunter2 tokenauth=true;` + inter + "PLAIN\n\n": "no delegation tokens",
	} {
		_, err := loadSASL(t, lines)
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
	_, err := loadSASL(t, saslBase+scram, jaasFile(t, "KafkaServer {\n<scram>;\ncom.sun.security.auth.module.Krb5LoginModule required; };"))
	wantError(t, err, ":3: Gregor does not have com.sun.security.auth.module.Krb5LoginModule")
	_, err = loadSASL(t, saslBase+scram, "KAFKA_OPTS=-D"+jaasFileProperty+"=/no/such/jaas.conf")
	wantError(t, err, "KAFKA_OPTS", "/no/such/jaas.conf")
}

func TestSASLToZooKeeperStopsTheStartUnlessSwitchedOff(t *testing.T) {
	const module = ` { org.apache.zookeeper.server.auth.DigestLoginModule required username=a password=b; };`
	_, err := loadSASL(t, "", jaasFile(t, "\nClient"+module))
	wantError(t, err, ":2: ", "zookeeper.digest.credentials", "-Dzookeeper.sasl.client=false")
	_, err = loadSASL(t, "", jaasFile(t, "Zk"+module)+" -Dzookeeper.sasl.clientconfig=Zk")
	wantError(t, err, "SASL to ZooKeeper")
	mustLoad(t, "", jaasFile(t, "Client"+module)+" -Dzookeeper.sasl.client=false")
}

func TestJAASThatHasNoEffectIsPointedOut(t *testing.T) {
	b := mustLoad(t, "", jaasFile(t, "KafkaServer { <plain> user_a=x; };"))
	wantNotices(t, b.Notices, Notice{true, ":1: ignored, because no listener uses SASL"})

	b = mustLoad(t, withClasses(saslBase+`sasl.enabled.mechanisms=PLAIN
		listener.name.sasl_plaintext.plian.sasl.jaas.config=<plain> user_a=x;`),
		jaasFile(t, "KafkaServer { <scram>; };\nSASL_PLAINTEXT.KafkaServer { <plain> user_a=x; };"))
	wantNotices(t, b.Notices,
		Notice{true, ":1: nobody can log in to SASL_PLAINTEXT with PLAIN"},
		Notice{true, ":2: ignored, because the section's name"},
		Notice{true, "plian.sasl.jaas.config=(hidden): ignored"})
}

func TestClientLogin(t *testing.T) {
	path := writeFile(t, withClasses(`KafkaClient { <scram> username="file" password="${secret}"; };`))
	wantEqual(t, os.Link(path, path+" copy"), nil)
	for _, options := range []string{"-D%s=%s  -Dsecret=x\n", `"-D%s==%s -Dsecret=x"`, "-Dsecret=x -D%s=file://%s", `-D%s="%s copy" '-Dsecret=x'`} {
		environ := []string{"KAFKA_OPTS=" + fmt.Sprintf(options, jaasFileProperty, path)}
		login, err := ClientLogin("scram-sha-512", "", environ)
		wantEqual(t, err, nil)
		wantEqual(t, login, Login{ScramSHA512, "file", "x"})

		login, err = ClientLogin(Plain, withClasses(`<plain> username="own" password="hunter2";`), environ)
		wantEqual(t, err, nil)
		wantEqual(t, fmt.Sprint(login), `"own" with PLAIN`)
	}
	for mechanism, want := range map[string]string{"": "sasl.mechanism is not set", "GSSAPI": "expected PLAIN", Plain: "set sasl.jaas.config"} {
		_, err := ClientLogin(mechanism, "", nil)
		wantError(t, err, want)
	}
}
