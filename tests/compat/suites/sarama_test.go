//go:build compat

package suites

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gregor/broker/brokertest"
	"gregor/tests/internal/gosuite"
	"gregor/tests/internal/netns"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

const (
	toxiproxyVersion = "v2.11.0"
	// toxiproxyVariable has the program's path, and is set only inside the namespace.
	toxiproxyVariable = "GREGOR_TEST_TOXIPROXY"
	// The suite takes its five brokers to be on the ports from here up.
	firstProxyPort = 29091
	// saramaSkip begins with an unconditional t.Skip.
	saramaSkip = "TestReadOnlyAndAllCommittedMessages"
)

func TestSarama(t *testing.T) {
	goCommand(t, nil, "mod", "download", "github.com/Shopify/sarama")
	module := goCommand(t, nil, "list", "-m", "-f={{.Dir}}", "github.com/Shopify/sarama")
	if os.Getenv(toxiproxyVariable) == "" {
		rerunOnOwnNetwork(t, module)
		return
	}
	cluster, toxiproxy := startBehindProxies(t)
	compose := newCompose(t)
	tests := functionalTests(t, module)
	suite := gosuite.Suite{
		Dir:  module,
		Args: []string{"-tags=functional", "-vet=off", "-timeout=15m", "-run=^(" + strings.Join(tests, "|") + ")$", "."},
		// This is the newest version that sarama knows, at which no case skips for want of a feature.
		Env:   []string{"KAFKA_VERSION=3.3.1", "TOXIPROXY_ADDR=http://" + toxiproxy, "PATH=" + compose.dir + ":" + os.Getenv("PATH")},
		Skips: []string{saramaSkip},
	}
	passed := make(chan []string, 1)
	go func() {
		passed <- suite.Run(t)
		compose.end()
	}()
	compose.serve(t, cluster)
	probe.Equal(t, "passed", <-passed, slices.DeleteFunc(tests, func(name string) bool { return name == saramaSkip }))
}

func goCommand(t *testing.T, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), t.Output()
	printed, err := cmd.Output()
	probe.Must(t, err)
	return strings.TrimSpace(string(printed))
}

// rerunOnOwnNetwork first fetches all that is needed, since there is no way out of there.
func rerunOnOwnNetwork(t *testing.T, module string) {
	goCommand(t, nil, "-C", module, "list", "-deps", "-test", "-tags=functional", ".")
	bin, err := filepath.Abs("../../../build/compat/toxiproxy-" + toxiproxyVersion)
	probe.Must(t, err)
	goCommand(t, []string{"GOBIN=" + bin}, "install", "github.com/Shopify/toxiproxy/v2/cmd/server@"+toxiproxyVersion)

	self, err := os.Executable()
	probe.Must(t, err)
	cmd := netns.Command(t.Context(), "sh", "-c", `ip link set lo up && exec "$@"`, "sh", self, "-test.v", "-test.timeout=20m", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(cmd.Env, toxiproxyVariable+"="+filepath.Join(bin, "server"))
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	probe.Must(t, cmd.Run())
}

// functionalTests leaves out sarama's unit tests, which talk to mocks.
func functionalTests(t *testing.T, module string) (names []string) {
	files, err := filepath.Glob(filepath.Join(module, "functional_*_test.go"))
	probe.Must(t, err)
	declaration := regexp.MustCompile(`(?m)^func (Test\w+)\(`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		probe.Must(t, err)
		for _, match := range declaration.FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	return names
}

// startBehindProxies starts brokers with the settings of sarama's docker-compose.yml, and returns the
// address of toxiproxy's API. The proxies are made here because the suite would bind every interface.
func startBehindProxies(t *testing.T) (*brokertest.Cluster, string) {
	type proxy struct {
		Name     string `json:"name"`
		Listen   string `json:"listen"`
		Upstream string `json:"upstream"`
	}
	var proxies []proxy
	options := brokertest.Options{Brokers: 5, BrokerSettings: map[int32]probe.Settings{}, Settings: probe.Settings{
		"listener.security.protocol.map": "INTERNAL:PLAINTEXT,LOCAL:PLAINTEXT", "inter.broker.listener.name": "INTERNAL",
		"default.replication.factor": "2", "transaction.state.log.replication.factor": "2",
		"delete.topic.enable": "true", "auto.create.topics.enable": "false",
		"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
	}}
	for id := range int32(options.Brokers) {
		p := proxy{Name: fmt.Sprint("kafka", id+1), Listen: fmt.Sprint("127.0.0.1:", firstProxyPort+id), Upstream: zktest.FreeAddr(t)}
		internal := "INTERNAL://" + zktest.FreeAddr(t)
		options.BrokerSettings[id] = probe.Settings{
			"listeners": internal + ",LOCAL://" + p.Upstream, "advertised.listeners": internal + ",LOCAL://" + p.Listen, "broker.rack": fmt.Sprint(id),
		}
		proxies = append(proxies, p)
	}
	config, err := json.Marshal(proxies)
	probe.Must(t, err)
	file := filepath.Join(t.TempDir(), "proxies.json")
	probe.Must(t, os.WriteFile(file, config, 0o600))

	api := zktest.FreeAddr(t)
	host, port, _ := net.SplitHostPort(api)
	toxiproxy := exec.CommandContext(t.Context(), os.Getenv(toxiproxyVariable), "-host", host, "-port", port, "-config", file)
	probe.Must(t, toxiproxy.Start())
	t.Cleanup(func() { _ = toxiproxy.Wait() }) // it has been killed
	probe.Eventually(t, "toxiproxy listens", func() bool {
		conn, err := net.Dial("tcp", api)
		return err == nil && conn.Close() == nil
	})
	return brokertest.Start(t, options), api
}

// composeScript passes its arguments to the test, and waits until they have been carried out.
const composeScript = `#!/bin/sh
cd "$(dirname "$0")" && echo "$*" >requests && read -r _ <replies
`

// compose takes the place of docker-compose, with which the suite stops and starts brokers.
type compose struct {
	dir               string
	requests, replies *os.File
}

func newCompose(t *testing.T) compose {
	dir := t.TempDir()
	probe.Must(t, os.WriteFile(filepath.Join(dir, "docker-compose"), []byte(composeScript), 0o700))
	pipe := func(name string) *os.File {
		path := filepath.Join(dir, name)
		probe.Must(t, syscall.Mkfifo(path, 0o600))
		file, err := os.OpenFile(path, os.O_RDWR, 0) // so that it stays open from one run of the script to the next
		probe.Must(t, err)
		t.Cleanup(func() { file.Close() })
		return file
	}
	return compose{dir, pipe("requests"), pipe("replies")}
}

// serve carries out requests until end is called.
func (c compose) serve(t *testing.T, cluster *brokertest.Cluster) {
	verbs := map[string]func(...int32){"start": cluster.Restart, "stop": cluster.Stop}
	for requests := bufio.NewScanner(c.requests); requests.Scan(); fmt.Fprintln(c.replies) {
		t.Log("docker-compose", requests.Text())
		var verb string
		var id int32
		if _, err := fmt.Sscanf(requests.Text(), "%s kafka-%d", &verb, &id); err != nil || verbs[verb] == nil {
			t.Errorf("unexpected: docker-compose %s", requests.Text())
			continue
		}
		verbs[verb](id)
	}
}

func (c compose) end() { c.requests.Close() }
