package zktest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const ensembleSettings = `dataDir=%s
clientPortAddress=%s
clientPort=2181
tickTime=500
initLimit=20
syncLimit=5
maxSessionTimeout=60000
maxClientCnxns=0
admin.enableServer=false
4lw.commands.whitelist=srvr
preAllocSize=1024
`

// Member is one server of an Apache ZooKeeper ensemble.
type Member struct {
	// Addr is where clients reach it.
	Addr string

	t                      testing.TB
	classPath, dir, output string
}

// Ensemble prepares a member for each IP address, and starts none. They take
// ZooKeeper's usual ports, so the test needs a network of its own.
func Ensemble(t testing.TB, outputDir string, hosts ...string) (members []Member) {
	t.Helper()
	var servers strings.Builder
	for i, host := range hosts {
		fmt.Fprintf(&servers, "server.%d=%s:2888:3888\n", i+1, host)
	}
	for i, host := range hosts {
		m := Member{
			Addr: net.JoinHostPort(host, "2181"), t: t, classPath: apacheClassPath(t), dir: t.TempDir(),
			output: filepath.Join(outputDir, fmt.Sprintf("zookeeper%d.log", i)),
		}
		for name, text := range map[string]string{"myid": strconv.Itoa(i + 1), "zoo.cfg": fmt.Sprintf(ensembleSettings, m.dir, host) + servers.String()} {
			if err := os.WriteFile(filepath.Join(m.dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		members = append(members, m)
	}
	return members
}

// Start starts the member on the data that it last had, and does not wait for it to serve.
func (m Member) Start() (*JVM, error) {
	return startServer(m.t, m.output, m.classPath, "quorum.QuorumPeerMain", filepath.Join(m.dir, "zoo.cfg"))
}

// Serves reports whether the member is part of a quorum.
func (m Member) Serves() bool { return strings.Contains(ask(m.Addr, "srvr"), "Mode: ") }
