package conf

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	clientAuthKey     = "ssl.client.auth"
	identificationKey = "ssl.endpoint.identification.algorithm"
	mappingRulesKey   = "ssl.principal.mapping.rules"
)

// sslSettings are those of clients too, and each may be given to one listener.
var sslSettings = slices.Concat(
	perListener(
		setting{name: "ssl.keystore.location", kind: word,
			doc: "PEM, PKCS12 or JKS file with the broker's key and certificate. It is read again when it changes."},
		setting{name: "ssl.keystore.password", kind: password, doc: "Password of a PKCS12 or JKS keystore."},
		setting{name: "ssl.key.password", kind: password, doc: "Password of an encrypted PEM key, or of a JKS key that has its own."},
		setting{name: "ssl.keystore.key", kind: password, doc: "The key as PEM text, in place of a keystore file."},
		setting{name: "ssl.keystore.certificate.chain", kind: password, doc: "The certificates of ssl.keystore.key as PEM text."},
		setting{name: "ssl.truststore.location", kind: word,
			doc: "PEM, PKCS12 or JKS file with the certificates to trust. It is read again when it changes. When unset, other brokers are checked against the system's authorities."},
		setting{name: "ssl.truststore.password", kind: password, doc: "Password of a PKCS12 or JKS truststore."},
		setting{name: "ssl.truststore.certificates", kind: password, doc: "The certificates to trust as PEM text, in place of a truststore file."},
		setting{name: clientAuthKey, kind: oneOf("none", "requested", "required"), def: "none",
			doc: "Whether clients show a certificate. It needs a truststore. On SASL_SSL it counts only when it is set for that listener."},
		setting{name: mappingRulesKey, kind: freeText, def: "DEFAULT",
			doc: "Rules that turn a certificate's subject into a user name, each RULE:pattern/replacement/ or DEFAULT."},
		setting{name: "ssl.enabled.protocols", kind: listOf("TLSv1.2", "TLSv1.3", "TLSv1.1", "TLSv1"), def: "TLSv1.2,TLSv1.3",
			doc: "Versions of TLS. Those before 1.2 are never used."},
		setting{name: "ssl.cipher.suites", kind: list, doc: "Cipher suites, by their standard names. When unset, every safe one."},
		setting{name: identificationKey, kind: identification, def: "https",
			doc: "Whether another broker's certificate must name its host. Its chain is checked either way."},
		setting{name: "ssl.allow.dn.changes", kind: boolean, def: "false",
			doc: "Whether a keystore that changes while the broker runs may have another subject."},
		setting{name: "ssl.allow.san.changes", kind: boolean, def: "false",
			doc: "Whether a keystore that changes while the broker runs may lack host names that it had."},
	),
	inert("a store's format is told by its content", keys{word, `ssl.keystore.type=JKS ssl.truststore.type=JKS`}),
	inert("ssl.enabled.protocols decides", keys{word, `ssl.protocol=TLSv1.3`}),
	inert(jvmOnly, keys{word, `security.providers ssl.keymanager.algorithm=SunX509 ssl.provider ssl.secure.random.implementation
		ssl.trustmanager.algorithm=PKIX`}),
	refused(&refusal{isCustomEngineFactory, "Gregor cannot load Java classes, and would check certificates differently"},
		keys{className, `ssl.engine.factory.class`}),
)

// identification keeps Kafka's empty value as librdkafka's "none", since an empty one would read as unset.
var identification = simple(TypeString, "https, or empty or none for no check", func(text string) (string, bool) {
	if text == "" || strings.EqualFold(text, "none") {
		return "none", true
	}
	return "https", strings.EqualFold(text, "https")
})

func isCustomEngineFactory(class string) bool {
	return class != "" && class != "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"
}

// SSL is the settings of each listener that uses TLS, by its name.
type SSL map[string]ListenerTLS

// AsksForCertificates reports whether any listener lets clients show a certificate.
func (s SSL) AsksForCertificates() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s)), func(l ListenerTLS) bool { return l.ClientAuth != tls.NoClientCert })
}

// TLS is what both ends of a connection are told.
type TLS struct {
	Keystore, Truststore   Store
	MinVersion, MaxVersion uint16
	CipherSuites           []uint16 // of TLS 1.2; nil for the safe ones
	// AnyHost says that a server's certificate need not name its host.
	AnyHost bool
}

// ListenerTLS is a listener's settings. Those of the inter-broker listener serve for dialling too.
type ListenerTLS struct {
	TLS
	ClientAuth tls.ClientAuthType
	// PrincipalRules is nil where SASL names the client.
	PrincipalRules                  PrincipalRules
	AllowDNChanges, AllowSANChanges bool
}

// Store is a keystore or truststore: a file, or PEM text. The zero value is none.
type Store struct {
	// Setting is the key that gave it.
	Setting               string
	Path, PEM             string
	Password, KeyPassword Password
}

// Password is a secret with the key that gave it, or would.
type Password struct{ Setting, Value string }

// IsSet reports whether there is a store.
func (s Store) IsSet() bool { return s.Setting != "" }

// String names the store, and nothing that is secret.
func (s Store) String() string {
	if s.Path == "" {
		return s.Setting
	}
	return fmt.Sprintf("%s=%q", s.Setting, s.Path)
}

func (r *reader) resolveSSL(b *Broker) error {
	b.SSL = SSL{}
	for _, l := range b.Listeners {
		if !l.UsesTLS() {
			continue
		}
		scoped := r.forListener(l.Name)
		settings, err := scoped.listenerTLS(l)
		if err != nil {
			return err
		}
		if settings.AnyHost && l.Name == b.InterBrokerListener {
			scoped.warn(scoped.given[identificationKey].remark("any holder of a trusted certificate can pose as a broker"))
		}
		b.SSL[l.Name] = settings
		r.adoptNotices(scoped)
	}
	return nil
}

func (r *reader) listenerTLS(l Listener) (settings ListenerTLS, err error) {
	if settings.TLS, err = r.tls(); err != nil {
		return settings, err
	}
	if !settings.Keystore.IsSet() {
		return settings, r.firstSet("listeners", protocolMapKey).errorf("the listener %s uses TLS, and needs a key: set ssl.keystore.location", l.Name)
	}
	settings.AllowDNChanges, settings.AllowSANChanges = r.bool("ssl.allow.dn.changes"), r.bool("ssl.allow.san.changes")
	if !l.UsesSASL() {
		if settings.PrincipalRules, err = ParsePrincipalRules(r.text(mappingRulesKey)); err != nil {
			return settings, r.given[mappingRulesKey].errorf("%v", err)
		}
	}
	switch auth := r.given[clientAuthKey]; {
	case r.text(clientAuthKey) == "none":
	case l.UsesSASL() && auth.key == clientAuthKey:
		r.warn(auth.remark("as in Kafka, this does not apply to the SASL_SSL listener %s; for that, set %s%s", l.Name, listenerPrefix(l.Name), clientAuthKey))
	case !settings.Truststore.IsSet():
		// Kafka would take any certificate that a public authority has issued.
		return settings, auth.errorf("set ssl.truststore.location to say whose certificates the listener %s accepts", l.Name)
	case auth.value == "requested":
		settings.ClientAuth = tls.VerifyClientCertIfGiven
	default:
		settings.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return settings, nil
}

var clientTLSTable = newTable(nil, sslSettings)

// ClientTLS checks the ssl.* properties of a client.
func ClientTLS(properties map[string]string) (TLS, []Notice, error) {
	r := newReader(clientTLSTable)
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		r.override(assignment{key: key, text: properties[key]})
	}
	if err := r.check(); err != nil {
		return TLS{}, nil, err
	}
	settings, err := r.tls()
	return settings, r.notices, err
}

func (r *reader) tls() (settings TLS, err error) {
	settings.AnyHost = r.text(identificationKey) == "none"
	if settings.Keystore, err = r.store("ssl.keystore", "ssl.keystore.key", "ssl.keystore.certificate.chain"); err != nil {
		return settings, err
	}
	settings.Keystore.KeyPassword = r.password("ssl.key.password")
	if settings.Truststore, err = r.store("ssl.truststore", "ssl.truststore.certificates"); err != nil {
		return settings, err
	}
	return settings, r.versionsAndSuites(&settings)
}

// store takes a file or PEM text. If both are given, a listener's own beats the broker's.
func (r *reader) store(prefix string, inlineKeys ...string) (Store, error) {
	location, isFile := r.given[prefix+".location"]
	inline := r.firstSet(inlineKeys...)
	isInline := inline.key != ""
	switch {
	case isFile && isInline && isScoped(location.key) == isScoped(inline.key):
		return Store{}, location.errorf("%s is set too; remove one of them", inline.key)
	case isFile && (!isInline || isScoped(location.key)):
		return Store{Setting: location.key, Path: location.value, Password: r.password(prefix + ".password")}, nil
	case !isInline:
		return Store{}, nil
	}
	var names, texts []string
	for _, key := range inlineKeys {
		if !r.isSet(key) {
			return Store{}, inline.errorf("%s must be set with it", key)
		}
		names, texts = append(names, r.given[key].key), append(texts, r.text(key))
	}
	return Store{Setting: strings.Join(names, " with "), PEM: strings.Join(texts, "\n")}, nil
}

func (r *reader) password(key string) Password {
	if a, ok := r.given[key]; ok {
		return Password{a.key, a.value}
	}
	return Password{Setting: key}
}

// versionsAndSuites leaves a version out if none of the suites is for it, as Java does.
func (r *reader) versionsAndSuites(settings *TLS) error {
	const versionsKey, suitesKey = "ssl.enabled.protocols", "ssl.cipher.suites"
	names := SplitList(r.text(versionsKey))
	older, newer := slices.Contains(names, "TLSv1.2"), slices.Contains(names, "TLSv1.3")
	if !older && !newer {
		return r.given[versionsKey].errorf("enable TLSv1.2 or TLSv1.3; earlier versions are not safe")
	}
	if slices.Contains(names, "TLSv1") || slices.Contains(names, "TLSv1.1") {
		r.warn(r.given[versionsKey].remark("versions before TLSv1.2 are not safe, and stay off"))
	}
	if listed := r.given[suitesKey]; listed.value != "" {
		var newerSuites int
		for _, name := range SplitList(listed.value) {
			switch suite, err := cipherSuite(name); {
			case err != nil:
				r.warn(listed.at("%s: %.100q is left out: %v", listed.key, name, err))
			case slices.Contains(suite.SupportedVersions, tls.VersionTLS13):
				newerSuites++
			default:
				settings.CipherSuites = append(settings.CipherSuites, suite.ID)
			}
		}
		if older, newer = older && len(settings.CipherSuites) > 0, newer && newerSuites > 0; !older && !newer {
			return listed.errorf("none of these is a safe suite of %s; name one such as TLS_AES_256_GCM_SHA384 or TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", r.text(versionsKey))
		}
		if newer && newerSuites < 3 {
			r.warn(listed.remark("the three suites of TLSv1.3 cannot be chosen one by one, and all are on"))
		}
	}
	settings.MinVersion, settings.MaxVersion = tls.VersionTLS13, tls.VersionTLS12
	if older {
		settings.MinVersion = tls.VersionTLS12
	}
	if newer {
		settings.MaxVersion = tls.VersionTLS13
	}
	return nil
}

func cipherSuite(name string) (*tls.CipherSuite, error) {
	for _, suite := range tls.CipherSuites() {
		if strings.EqualFold(suite.Name, name) {
			return suite, nil
		}
	}
	return nil, errors.New("it is unknown or not safe")
}
