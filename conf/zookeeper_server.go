package conf

import (
	"cmp"
	"fmt"
	"regexp"
	"time"
)

// ZooKeeperServer is the checked settings of the single-node ZooKeeper server,
// when it runs apart from any broker.
type ZooKeeperServer struct {
	DataDir           string // absolute
	Listen            string // host:port; port 0 means a free one
	TickTime          time.Duration
	MinSessionTimeout time.Duration
	MaxSessionTimeout time.Duration
	Notices           []Notice
}

const apacheOnly = "Apache ZooKeeper only"

var (
	noEnsemble  = &refusal{isOn, "this server never replicates; run Apache ZooKeeper for an ensemble"}
	noTLSOrSASL = &refusal{isOn, "this server has neither TLS nor SASL; run Apache ZooKeeper for them"}

	zooKeeperServerTable = newTable(zooKeeperServerFamily,
		[]setting{
			{name: "dataDir", kind: directory, doc: "Directory of the store. Required."},
			{name: "clientPort", kind: portNumber, def: defaultZooKeeperPort, doc: "Port to listen on."},
			{name: "clientPortAddress", kind: hostOnly, def: "127.0.0.1", doc: "Address to listen on."},
			{name: "tickTime", kind: intFrom(1), def: "3000", doc: "Unit, in milliseconds, of the default session timeouts."},
			{name: "minSessionTimeout", kind: intFrom(-1).nonZero("2 ticks"), def: "-1", doc: "Shortest session timeout granted, in milliseconds."},
			{name: "maxSessionTimeout", kind: intFrom(-1).nonZero("20 ticks"), def: "-1", doc: "Longest session timeout granted, in milliseconds."},
		},
		inert(apacheOnly, keys{word, `4lw.commands.whitelist dataLogDir electionAlg forceSync globalOutstandingLimit initLimit
			jute.maxbuffer leaderServes maxClientCnxns maxCnxns peerType preAllocSize quorumListenOnAllIPs reconfigEnabled
			serverCnxnFactory skipACL snapCount standaloneEnabled syncEnabled syncLimit`}),
		refused(noEnsemble, keys{word, `dynamicConfigFile`}),
		refused(noTLSOrSASL, keys{word, `enforce.auth.enabled requireClientAuthScheme secureClientPort sessionRequireClientSASLAuth`}),
	)

	ensembleKey     = regexp.MustCompile(`^(server|group|weight)\.\d+$`)
	authProviderKey = regexp.MustCompile(`^authprovider\.\w+$`)
	apacheOnlyKey   = regexp.MustCompile(`^(admin|autopurge|metricsprovider)\.[\w.]+$`)
)

func zooKeeperServerFamily(_ *table, key string) *setting {
	switch {
	case ensembleKey.MatchString(key):
		return &setting{name: key, kind: word, refusal: noEnsemble, inert: switchedOff}
	case authProviderKey.MatchString(key):
		return &setting{name: key, kind: word, refusal: noTLSOrSASL, inert: switchedOff}
	case apacheOnlyKey.MatchString(key):
		return &setting{name: key, kind: word, inert: apacheOnly}
	}
	return nil
}

// LoadZooKeeperServer reads a zookeeper.properties file. A relative dataDir starts from home.
func LoadZooKeeperServer(file, home string) (*ZooKeeperServer, error) {
	r := newReader(zooKeeperServerTable)
	if err := r.readFile(file); err != nil {
		return nil, err
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	if !r.isSet("dataDir") {
		return nil, fmt.Errorf("%s: dataDir is not set: name the directory for ZooKeeper's data", file)
	}
	dirs, err := resolveDirs(r.given["dataDir"], home)
	if err != nil {
		return nil, err
	}
	host := r.host("clientPortAddress")
	r.warnIfExposed("clientPortAddress", host)

	tick := r.millis("tickTime")
	z := &ZooKeeperServer{
		DataDir:           dirs[0],
		Listen:            joinHostPort(host, int(r.int32("clientPort"))),
		TickTime:          tick,
		MinSessionTimeout: cmp.Or(r.millis("minSessionTimeout"), 2*tick),
		MaxSessionTimeout: cmp.Or(r.millis("maxSessionTimeout"), 20*tick),
		Notices:           r.notices,
	}
	if z.MinSessionTimeout > z.MaxSessionTimeout {
		return nil, r.firstSet("minSessionTimeout", "maxSessionTimeout").errorf(
			"the shortest session (%v) would be longer than the longest (%v)", z.MinSessionTimeout, z.MaxSessionTimeout)
	}
	return z, nil
}
