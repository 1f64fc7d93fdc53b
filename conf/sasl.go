package conf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	enabledMechanismsKey    = "sasl.enabled.mechanisms"
	interBrokerMechanismKey = "sasl.mechanism.inter.broker.protocol"
	reauthKey               = "connections.max.reauth.ms"
)

var saslSettings = slices.Concat(
	[]setting{
		{name: enabledMechanismsKey, kind: list, perListener: true, refusal: noKerberos,
			doc: "The mechanisms that a SASL listener offers, of PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512. Required for such a listener."},
		{name: interBrokerMechanismKey, kind: word, refusal: noKerberos,
			doc: "The mechanism with which brokers log in to each other. Required if their listener uses SASL."},
		{name: jaasConfigKey, kind: password, perListener: true,
			doc: "A JAAS login module with PLAIN's users and the broker's own login, best given as listener.name.NAME.MECHANISM.sasl.jaas.config."},
		{name: reauthKey, kind: anyLong, def: "0", perListener: true,
			doc: "How long a SASL login lasts. A client that has not logged in again by then is disconnected at its next request. 0 is for ever."},
		{name: "connection.failed.authentication.delay.ms", kind: intFrom(0), def: "100",
			doc: "How long a failed login waits for its answer."},
		{name: "sasl.server.max.receive.size", kind: intFrom(1024), def: "16384",
			doc: "The largest request, in bytes, from a client that has not logged in. Kafka's default of 524288 is for Kerberos and OAuth tokens."},
	},
	inert("Gregor has no Kerberos",
		keys{anyDouble, `sasl.kerberos.ticket.renew.jitter sasl.kerberos.ticket.renew.window.factor`},
		keys{anyLong, `sasl.kerberos.min.time.before.relogin`},
		keys{list, `sasl.kerberos.principal.to.local.rules`},
		keys{word, `sasl.kerberos.kinit.cmd`},
	),
	inert("Gregor has no OAUTHBEARER",
		keys{anyDouble, `sasl.login.refresh.window.factor sasl.login.refresh.window.jitter`},
		keys{anyInt, `sasl.login.connect.timeout.ms sasl.login.read.timeout.ms sasl.oauthbearer.clock.skew.seconds`},
		keys{anyLong, `sasl.login.retry.backoff.max.ms sasl.login.retry.backoff.ms sasl.oauthbearer.jwks.endpoint.refresh.ms
			sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms sasl.oauthbearer.jwks.endpoint.retry.backoff.ms`},
		keys{anyShort, `sasl.login.refresh.buffer.seconds sasl.login.refresh.min.period.seconds`},
		keys{list, `sasl.oauthbearer.expected.audience`},
		keys{word, `sasl.oauthbearer.expected.issuer sasl.oauthbearer.jwks.endpoint.url
			sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.token.endpoint.url`},
	),
	inert("Gregor has no delegation tokens",
		keys{longFrom(1), `delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms delegation.token.max.lifetime.ms`},
		keys{password, strings.Join(delegationTokenKeys, " ")},
	),
	inert("Gregor cannot load Java classes", keys{className, strings.Join(saslPluginKeys, " ")}),
	refused(&refusal{isOn, "Gregor has no Kerberos"}, keys{word, `sasl.kerberos.service.name`}),
)

var (
	noKerberos = &refusal{
		func(mechanisms string) bool { return slices.Contains(SplitList(strings.ToUpper(mechanisms)), "GSSAPI") },
		"Gregor has no Kerberos (GSSAPI); use " + saslMechanism.expects,
	}

	// These stop the start only if a listener would use them.
	delegationTokenKeys = []string{"delegation.token.master.key", "delegation.token.secret.key"}
	saslPluginKeys      = []string{
		"sasl.client.callback.handler.class", "sasl.login.callback.handler.class", "sasl.login.class", "sasl.server.callback.handler.class",
	}

	// builtInPlugins are the classes that Kafka uses when none is named, and that Gregor stands in for.
	builtInPlugins = []string{
		"org.apache.kafka.common.security.authenticator.DefaultLogin",
		"org.apache.kafka.common.security.authenticator.SaslClientCallbackHandler",
		"org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
	}
)

// SASL is who may log in on a broker's listeners, and how the broker itself does.
type SASL struct {
	Listeners       map[string]SASLListener // by name, those that use SASL
	InterBroker     Login                   // zero unless the inter-broker listener is among them
	FailureDelay    time.Duration
	MaxReceiveBytes int32 // of a frame before the login
}

// SASLListener is how clients log in on one listener.
type SASLListener struct {
	Mechanisms       []string
	PlainPasswords   map[string]string        // by user
	SessionLifetimes map[string]time.Duration // by mechanism; 0: a login never expires
}

// saslResolver finds each listener's and mechanism's JAAS modules.
type saslResolver struct {
	*reader
	file jaasSections
	used map[string]bool // the sasl.jaas.config keys that have been chosen, or warned of
}

func (r *reader) resolveSASL(b *Broker) error {
	b.SASL = SASL{
		Listeners:       map[string]SASLListener{},
		FailureDelay:    r.millis("connection.failed.authentication.delay.ms"),
		MaxReceiveBytes: r.int32("sasl.server.max.receive.size"),
	}
	file, err := r.java.readJAASFile()
	if errors.Is(err, fs.ErrNotExist) && !slices.ContainsFunc(b.Listeners, Listener.UsesSASL) {
		r.warn(err.Error())
	} else if err != nil {
		return err
	}
	s := &saslResolver{r, file, map[string]bool{}}
	if err := s.refuseZooKeeperLogin(); err != nil {
		return err
	}
	for _, l := range b.Listeners {
		if !l.UsesSASL() {
			continue
		}
		modules := map[string][]loginModule{}
		if b.SASL.Listeners[l.Name], err = s.listener(l.Name, modules); err != nil {
			return err
		}
		if l.Name == b.InterBrokerListener {
			if b.SASL.InterBroker, err = s.interBrokerLogin(l.Name, modules); err != nil {
				return err
			}
		}
	}
	s.warnOfUnused(b)
	return nil
}

// refuseZooKeeperLogin stops where Kafka would log in to ZooKeeper, whose znodes may then be closed to Gregor.
func (s *saslResolver) refuseZooKeeperLogin() error {
	const switchKey = "zookeeper.sasl.client"
	modules := s.file[cmp.Or(s.java["zookeeper.sasl.clientconfig"], "Client")]
	if len(modules) == 0 || strings.EqualFold(cmp.Or(s.java[switchKey], s.given[switchKey].value), "false") {
		return nil
	}
	return fmt.Errorf("%s: this section asks for SASL to ZooKeeper, which Gregor lacks; set zookeeper.digest.credentials (see docs/zookeeper-security.md), "+
		"and remove the section or add -D%s=false to KAFKA_OPTS", modules[0].origin, switchKey)
}

// listener resolves one listener, and fills in modules for each of its mechanisms.
func (s *saslResolver) listener(name string, modules map[string][]loginModule) (SASLListener, error) {
	scoped := s.forListener(name)
	l := SASLListener{SessionLifetimes: map[string]time.Duration{}}
	for _, written := range SplitList(scoped.text(enabledMechanismsKey)) {
		mechanism, err := saslMechanism.parse(written)
		if err != nil {
			return l, scoped.given[enabledMechanismsKey].errorf("Gregor does not have %.40q; use %s", written, saslMechanism.expects)
		}
		if slices.Contains(l.Mechanisms, mechanism) {
			continue
		}
		l.Mechanisms, l.SessionLifetimes[mechanism] = append(l.Mechanisms, mechanism), scoped.sessionLifetime(mechanism)
		if err := scoped.refuseSASLExtensions(mechanism); err != nil {
			return l, err
		}
		if modules[mechanism], err = s.modules(name, mechanism); err == nil {
			err = checkModules(modules[mechanism])
		}
		if err != nil {
			return l, err
		}
	}
	if len(l.Mechanisms) == 0 {
		return l, fmt.Errorf("the listener %s uses SASL, and has no mechanism (Kafka's default is Kerberos, which Gregor lacks); set %s to one or more of %s",
			name, enabledMechanismsKey, saslMechanism.expects)
	}
	if plain, offered := modules[Plain]; offered {
		switch l.PlainPasswords = plainPasswords(plain); {
		case len(plain) == 0:
			return l, fmt.Errorf(`the listener %s offers PLAIN, and has no users; set %s=%s required user_NAME="PASSWORD";`,
				name, jaasKeyFor(name, Plain), plainLoginModule)
		case len(l.PlainPasswords) == 0:
			s.warn(fmt.Sprintf(`%s: nobody can log in to %s with PLAIN, because no PlainLoginModule here has user_NAME="PASSWORD"`, plain[0].origin, name))
		}
	}
	return l, nil
}

// sessionLifetime is for a listener's reader. As in Kafka, a mechanism's own beats the listener's.
func (r *reader) sessionLifetime(mechanism string) time.Duration {
	return r.millis(cmp.Or(r.ofMechanism(mechanism, reauthKey).key, reauthKey))
}

// refuseSASLExtensions is for a listener's reader. With any of these, Kafka would let others in than Gregor does.
func (r *reader) refuseSASLExtensions(mechanism string) error {
	for _, key := range saslPluginKeys {
		for _, a := range []assignment{r.given[key], r.ofMechanism(mechanism, key)} {
			if a.value != "" && !slices.Contains(builtInPlugins, a.value) {
				return a.errorf("Gregor cannot load Java classes, and would check logins differently; PLAIN's users come from JAAS, and SCRAM's from kafka-configs.sh")
			}
		}
	}
	if mechanism != Plain && slices.ContainsFunc(delegationTokenKeys, r.isSet) {
		return r.firstSet(delegationTokenKeys...).errorf("Gregor has no delegation tokens, and would turn their holders away; give them SCRAM credentials, and remove this")
	}
	return nil
}

// withoutSeparators evens out the ways in which variables spell SCRAM-SHA-256.
var withoutSeparators = strings.NewReplacer(".", "", "-", "", "_", "")

// ofMechanism is for a listener's reader, and returns what is given to MECHANISM.key, if anything.
func (r *reader) ofMechanism(mechanism, key string) (winner assignment) {
	for _, scoped := range r.given.inOrder() {
		if prefix, ok := strings.CutSuffix(scoped, "."+key); ok && strings.EqualFold(withoutSeparators.Replace(prefix), withoutSeparators.Replace(mechanism)) {
			winner = r.given[scoped]
		}
	}
	return winner
}

func jaasKeyFor(listener, mechanism string) string {
	return listenerPrefix(listener) + strings.ToLower(mechanism) + "." + jaasConfigKey
}

// modules looks where Kafka does, and only then at a key without a mechanism, which Kafka ignores.
// SCRAM needs no module but for the broker's own login, so there may be none.
func (s *saslResolver) modules(listener, mechanism string) ([]loginModule, error) {
	scoped := s.forListener(listener)
	a := scoped.ofMechanism(mechanism, jaasConfigKey)
	if a.value == "" {
		for _, section := range []string{strings.ToLower(listener) + ".KafkaServer", "KafkaServer"} {
			if modules := s.file[section]; len(modules) > 0 {
				return modules, nil
			}
		}
		if a = scoped.given[jaasConfigKey]; a.value == "" {
			return nil, nil
		}
	}
	s.used[a.key] = true
	return parseJAASConfig(a.at("%s", a.key), a.value)
}

// plainPasswords gives each user the password of the first module that has it, as Kafka does.
func plainPasswords(modules []loginModule) map[string]string {
	passwords := map[string]string{}
	for _, module := range slices.Backward(modules) {
		for option, password := range module.options {
			if user, ok := strings.CutPrefix(option, "user_"); ok && module.class == plainLoginModule {
				passwords[user] = password
			}
		}
	}
	return passwords
}

func (s *saslResolver) interBrokerLogin(listener string, modules map[string][]loginModule) (Login, error) {
	offered := strings.Join(slices.Sorted(maps.Keys(modules)), " or ")
	a, isSet := s.given[interBrokerMechanismKey]
	mechanism := strings.ToUpper(a.value)
	switch own, isOffered := modules[mechanism]; {
	case !isSet:
		return Login{}, fmt.Errorf("brokers reach each other on %s, which uses SASL; set %s to %s", listener, interBrokerMechanismKey, offered)
	case !isOffered:
		return Login{}, a.errorf("brokers reach each other on %s, where the mechanism must be %s", listener, offered)
	case len(own) == 0:
		return Login{}, fmt.Errorf(`brokers log in to each other on %s, and this one has no login; set %s=%s required username="NAME" password="PASSWORD";`,
			listener, jaasKeyFor(listener, mechanism), scramLoginModule)
	}
	login, err := loginFrom(mechanism, modules[mechanism])
	if err == nil && mechanism == Plain && plainPasswords(modules[Plain])[login.Username] != login.Password {
		err = fmt.Errorf("%s: the broker could not log in to itself, because no user_NAME option matches its username and password; add one", modules[Plain][0].origin)
	}
	return login, err
}

// warnOfUnused points out JAAS settings that look like protection, or like a list of users, and are neither.
func (s *saslResolver) warnOfUnused(b *Broker) {
	if len(b.SASL.Listeners) == 0 && len(s.file["KafkaServer"]) > 0 {
		s.warn(s.file["KafkaServer"][0].origin + ": ignored, because no listener uses SASL")
	}
	for _, section := range slices.Sorted(maps.Keys(s.file)) {
		listener, ok := strings.CutSuffix(section, ".KafkaServer")
		if _, known := b.SASL.Listeners[strings.ToUpper(listener)]; ok && len(s.file[section]) > 0 && (!known || listener != strings.ToLower(listener)) {
			s.warn(s.file[section][0].origin + ": ignored, because the section's name does not start with a SASL listener's, in lower case")
		}
	}
	// By way of the listeners, since a key that names none has had its warning.
	for _, l := range b.Listeners {
		given := s.forListener(l.Name).given
		for _, key := range given.inOrder() {
			if a := given[key]; strings.HasSuffix(key, jaasConfigKey) && !isScoped(key) && !s.used[a.key] {
				s.used[a.key] = true
				s.warn(a.remark("ignored, because no SASL listener offers a mechanism that takes its users from here (see docs/sasl.md)"))
			}
		}
	}
}
