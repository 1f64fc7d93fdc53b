package conf

import (
	"fmt"
	"testing"
	"time"
)

func TestParseZooKeeperConnect(t *testing.T) {
	for connect, want := range map[string]string{
		"zk":                  `["zk:2181"] ""`,
		"zk/":                 `["zk:2181"] ""`,
		"a:1 , b ,/x/y/":      `["a:1" "b:2181"] "/x/y"`,
		"[::1],[::2]:3/kafka": `["[::1]:2181" "[::2]:3"] "/kafka"`,
	} {
		hosts, chroot, err := ParseZooKeeperConnect(connect)
		if got := fmt.Sprintf("%q %q", hosts, chroot); err != nil || got != want {
			t.Errorf("%q gave %s and %v, want %s", connect, got, err, want)
		}
	}
	for _, connect := range []string{
		"", "/kafka", ":2181", "a:", "a:0", "a:x", "a b", "a;b", "a、b", "a:1，b:2", "a：1", "a:1/k、b:1/k", "a//k", "a/k/../x", "tcp://a:1", "::1", `"a:1"`,
	} {
		if hosts, chroot, err := ParseZooKeeperConnect(connect); err == nil {
			t.Errorf("%q gave %q and %q, want an error", connect, hosts, chroot)
		}
	}
}

func TestZooKeeperWarnings(t *testing.T) {
	b := mustLoad(t, "zookeeper.connect=a:1/k,b:1/k")
	wantNotices(t, b.Notices, Notice{true, `the chroot is all of "/k,b:1/k"`})
	b = mustLoad(t, "zookeeper.connect=Embedded\nzookeeper.embedded.listen=:2181")
	wantNotices(t, b.Notices, Notice{true, "whoever can reach"})
}

func TestZooKeeperServer(t *testing.T) {
	z, err := LoadZooKeeperServer(writeFile(t, `dataDir=/zk # here
		clientPort=0
		clientPortAddress=::
		tickTime=100
		maxSessionTimeout=5000
		maxClientCnxns=0
		admin.enableServer=false`), home)
	if err != nil {
		t.Fatal(err)
	}
	wantNotices(t, z.Notices, Notice{false, "maxClientCnxns, admin.enableserver"}, Notice{true, "whoever can reach"})
	z.Notices = nil
	wantEqual(t, *z, ZooKeeperServer{"/zk", "[::]:0", 100 * time.Millisecond, 200 * time.Millisecond, 5 * time.Second, nil})

	for lines, want := range map[string]string{
		"clientPort=2181":                       "dataDir is not set",
		"dataDir=/a,/b":                         "one directory",
		"dataDir=/zk\nserver.1=a:2888:3888":     "Apache ZooKeeper",
		"dataDir=/zk\nsecureClientPort=2281":    "TLS",
		"dataDir=/zk\nauthProvider.1=SASL":      "SASL",
		"dataDir=/zk\nclientProt=1":             "clientPort?",
		"dataDir=/zk\nminSessionTimeout=100000": "longer than the longest",
	} {
		_, err := LoadZooKeeperServer(writeFile(t, lines), home)
		wantError(t, err, "server.properties:", want)
	}
}
