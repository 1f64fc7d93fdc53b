package conf

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	embedded             = "embedded"
	defaultZooKeeperPort = "2181"
)

var zooKeeperSettings = slices.Concat([]setting{
	{name: "zookeeper.connect", kind: zooKeeperConnect,
		doc: "The ZooKeeper servers, or embedded to run one inside this broker. Required. The port defaults to 2181."},
	{name: "zookeeper.embedded.listen", kind: hostAndPort, def: "127.0.0.1:" + defaultZooKeeperPort,
		doc: "Address of the embedded ZooKeeper server. Not a Kafka setting."},
	{name: "zookeeper.session.timeout.ms", kind: intFrom(1), def: "6000",
		doc: "How long ZooKeeper may go without hearing from this broker before it counts as dead."},
	{name: "zookeeper.connection.timeout.ms", kind: intFrom(1),
		doc: "How long to wait for ZooKeeper at start. When unset, the session timeout."},
	{name: credentialsKey, kind: password,
		doc: "The user:password with which the broker authenticates to ZooKeeper. Not a Kafka setting."},
	{name: credentialsFileKey, kind: word,
		doc: "A file that holds user:password instead, or several, a line each. Not a Kafka setting."},
	{name: "zookeeper.set.acl", kind: boolean, def: "false",
		doc: "Whether only those credentials may change the cluster's znodes, and read its secrets. Existing znodes are secured at start."},
},
	refused(&refusal{isOn, "Gregor has neither SASL nor TLS to ZooKeeper; authenticate with " + credentialsKey},
		keys{boolean, `zookeeper.sasl.client zookeeper.ssl.client.enable=false`},
		keys{word, `zookeeper.sasl.clientconfig`}),
)

// ZooKeeper says how a broker reaches ZooKeeper.
type ZooKeeper struct {
	Embedded          bool   // run the single-node server inside the broker
	EmbeddedListen    string // host:port for that server; port 0 means a free one
	Connect           string // "h1:2181,h2:2181/chroot"; empty when Embedded
	SessionTimeout    time.Duration
	ConnectionTimeout time.Duration
	Credentials       []string // each user:password
	SetACL            bool
	// Private closes the embedded server to all but the broker, as it would be a way around the broker's own checks.
	Private bool
	// Secret admits a client to a private embedded server. The broker fills it in.
	Secret string
}

var zooKeeperConnect = kind{
	typ:     TypeString,
	expects: "embedded, or host:port,host:port/chroot",
	parse: func(text string) (string, error) {
		if strings.EqualFold(text, embedded) {
			return embedded, nil
		}
		hosts, chroot, err := ParseZooKeeperConnect(text)
		return strings.Join(hosts, ",") + chroot, err
	},
}

// badChroot matches what ZooKeeper forbids in a path, and mistyped separators.
var badChroot = regexp.MustCompile(`//|/\.\.?(/|$)|[\s\p{Z}\p{C}\x{FFFD}、，；;#"']`)

// ParseZooKeeperConnect splits "h1:2181,h2/chroot". Every host comes back as
// host:port, with 2181 where none was given. The chroot is empty, or starts
// with a slash and does not end in one.
func ParseZooKeeperConnect(connect string) (hosts []string, chroot string, err error) {
	connect = strings.TrimSpace(connect)
	if strings.Contains(connect, "://") {
		return nil, "", errors.New("expected host:port, with no scheme before it")
	}
	if slash := strings.IndexByte(connect, '/'); slash >= 0 {
		connect, chroot = connect[:slash], connect[slash:]
		if bad := badChroot.FindString(chroot); bad != "" {
			return nil, "", fmt.Errorf("the chroot %q may not hold %q", chroot, bad)
		}
	}
	for _, address := range SplitList(connect) {
		if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
			address += ":" + defaultZooKeeperPort
		}
		host, port, err := parseHostPort(address)
		if err != nil {
			return nil, "", err
		}
		if host == "" || port == 0 {
			return nil, "", fmt.Errorf("%q needs a host, and a port above 0", address)
		}
		hosts = append(hosts, joinHostPort(host, port))
	}
	if len(hosts) == 0 {
		return nil, "", errors.New("expected at least one host:port")
	}
	return hosts, strings.TrimSuffix(chroot, "/"), nil
}

func (r *reader) resolveZooKeeper(b *Broker) (err error) {
	b.ZooKeeper, err = r.zooKeeper(b.Authorizer.Enabled || b.SSL.AsksForCertificates() || slices.ContainsFunc(b.Listeners, Listener.UsesSASL))
	return err
}

func (r *reader) zooKeeper(secured bool) (ZooKeeper, error) {
	z := ZooKeeper{
		EmbeddedListen: r.text("zookeeper.embedded.listen"),
		SessionTimeout: r.millis("zookeeper.session.timeout.ms"),
		SetACL:         r.bool("zookeeper.set.acl"),
	}
	var err error
	if z.Credentials, err = r.zooKeeperCredentials(); err != nil {
		return z, err
	}
	z.ConnectionTimeout = z.SessionTimeout
	if r.isSet("zookeeper.connection.timeout.ms") {
		z.ConnectionTimeout = r.millis("zookeeper.connection.timeout.ms")
	}
	switch connect := r.text("zookeeper.connect"); connect {
	case "":
		return z, errors.New("zookeeper.connect is not set: name your ZooKeeper servers, or use zookeeper.connect=embedded on a single machine")
	case embedded:
		z.Embedded, z.Private = true, secured
		if host, _, _ := parseHostPort(z.EmbeddedListen); !z.Private {
			r.warnIfExposed("zookeeper.embedded.listen", host)
		}
	default:
		z.Connect = connect
		// Kafka reads "a/kafka,b/kafka" the same way, so a cluster's znodes may really be there.
		if _, chroot, _ := strings.Cut(connect, "/"); strings.Contains(chroot, ",") {
			r.warn(r.given["zookeeper.connect"].remark("the chroot is all of %q; for a new cluster write it once, after the last host", "/"+chroot))
		}
	}
	return z, nil
}

func (r *reader) warnIfExposed(key, host string) {
	if !isLoopback(host) {
		r.warn(r.given[key].remark("whoever can reach this address can change the cluster's metadata"))
	}
}
