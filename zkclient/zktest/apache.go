package zktest

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	debianJar    = "/usr/share/java/zookeeper.jar"
	debianLogger = "/usr/share/java/slf4j-simple.jar"

	startTimeout = 2 * time.Minute
	// startAttempts allows for another process taking the chosen port first.
	startAttempts = 3

	apacheSettings = `dataDir=%s
clientPortAddress=127.0.0.1
clientPort=%d
tickTime=50
minSessionTimeout=100
maxSessionTimeout=60000
maxClientCnxns=0
admin.enableServer=false
authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider
4lw.commands.whitelist=ruok,srvr,conf
forceSync=no
preAllocSize=1024
`
)

var errExited = errors.New("it exited")

// Apache starts an empty Apache ZooKeeper and returns its address. It grants
// session timeouts from 100 ms to a minute and stops when the test ends. The
// installation is the one in ZOOKEEPER_HOME, or else Debian's; without one the
// test ends in Missing.
func Apache(t testing.TB) string {
	t.Helper()
	classPath := apacheClassPath(t)
	for attempt := 1; ; attempt++ {
		addr, err := startApache(t, classPath)
		if err == nil {
			return addr
		}
		if attempt == startAttempts || !errors.Is(err, errExited) {
			t.Fatalf("start Apache ZooKeeper: %v", err)
		}
	}
}

func apacheClassPath(t testing.TB) string {
	t.Helper()
	if _, err := exec.LookPath("java"); err != nil {
		Missing(t, "Apache ZooKeeper")
	}
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		return filepath.Join(home, "*") + ":" + filepath.Join(home, "lib", "*")
	}
	if _, err := os.Stat(debianJar); err != nil {
		Missing(t, "Apache ZooKeeper")
	}
	return debianJar + ":" + debianLogger
}

func startApache(t testing.TB, classPath string) (string, error) {
	addr, err := net.ResolveTCPAddr("tcp", FreeAddr(t))
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "zookeeper") //nolint:usetesting // t.TempDir holds the test's name, which Java may fail to decode.
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	settings := filepath.Join(dir, "zoo.cfg")
	if err := os.WriteFile(settings, fmt.Appendf(nil, apacheSettings, dir, addr.Port), 0o600); err != nil {
		return "", err
	}
	jvm, err := startServer(t, filepath.Join(dir, "output"), classPath, "ZooKeeperServerMain", settings)
	if err != nil {
		return "", err
	}
	if err := awaitServing(addr.String(), dir, jvm.Exited); err != nil {
		return "", fmt.Errorf("%w, having printed:\n%s", err, jvm.Printed())
	}
	return addr.String(), nil
}

func startServer(t testing.TB, outputFile, classPath, class, settings string) (*JVM, error) {
	return StartJVM(t, outputFile, "-Xmx256m",
		"-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", classPath, "org.apache.zookeeper.server."+class, settings)
}

func awaitServing(addr, dir string, exited <-chan struct{}) error {
	timeout := time.After(startTimeout)
	for !servesFrom(addr, dir) {
		select {
		case <-exited:
			return errExited
		case <-timeout:
			return fmt.Errorf("it did not answer within %v", startTimeout)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// servesFrom tells our server from another test's that won the same port.
func servesFrom(addr, dir string) bool { return strings.Contains(ask(addr, "conf"), dir) }

// ask returns a server's answer to a four-letter word, if it gives one.
func ask(addr, word string) string {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return ""
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(conn, word)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}
