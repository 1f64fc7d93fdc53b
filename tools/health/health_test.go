package health_test

import (
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"gregor/broker/brokertest"
	"gregor/protocol/record"
	"gregor/tools/cli/clitest"
	"gregor/tools/configs"
	"gregor/tools/health"
	"gregor/tools/producer"
	"gregor/tools/topics"
	"gregor/tools/transactions"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

type cluster struct {
	*brokertest.Cluster
	t *testing.T
}

func start(t *testing.T, brokers int) cluster {
	t.Parallel()
	return cluster{brokertest.Start(t, brokertest.Options{Brokers: brokers}), t}
}

func (c cluster) run(cmd *cobra.Command, args string) clitest.Result {
	c.t.Helper()
	return clitest.Run(c.t, cmd, "a line", strings.Fields("--bootstrap-server "+c.Addrs()[0]+" "+args)...)
}

// awaits returns the first result whose output holds all of the texts.
func (c cluster) awaits(args string, texts ...string) (result clitest.Result) {
	c.t.Helper()
	clitest.Eventually(c.t, strings.Join(texts, " and "), func() bool {
		result = c.run(health.Command(), args)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(result.Out, text) })
	})
	return result
}

func TestABrokerStopsAndReturns(t *testing.T) {
	c := start(t, 2)
	c.run(topics.Command(), "--create --topic safe --replica-assignment 0:1,1:0 --config min.insync.replicas=2").OK(t)
	if out := c.awaits("--strict", "Healthy: 2 live brokers, 1 topic, 2 partitions.").OK(t); strings.Count(out, "\n") != 1 {
		t.Errorf("printed %q", out)
	}
	c.run(topics.Command(), "--create --topic thin --replica-assignment 1").OK(t)
	c.awaits("", "WARNING few-copies: 1 topic with fewer than the 2 copies that the cluster could hold: thin\n", "\nHealthy").OK(t)
	c.run(health.Command(), "--strict").Fails(t, "not healthy: few-copies")

	c.Stop(1)
	c.awaits("", "PROBLEM offline: 1 partition without a leader: thin-0\n  Remedy: start broker 1.\n",
		"PROBLEM under-replicated: 2 partitions with a replica out of sync: safe-0, safe-1\n  Remedy: start broker 1;",
		"\nNot healthy: 1 live broker").Fails(t, "offline, under-min-isr, under-replicated")
	var report struct {
		Healthy  *bool
		Findings []struct {
			Check string
			Names []string
		}
	}
	result := c.run(health.Command(), "--json")
	if err := json.Unmarshal([]byte(result.Out), &report); err != nil || result.Code == 0 || *report.Healthy ||
		report.Findings[1].Check != "under-min-isr" || !slices.Equal(report.Findings[1].Names, []string{"safe-0", "safe-1"}) {
		t.Errorf("got %+v (%v)", result, err)
	}

	c.Restart(1)
	c.run(configs.Command(), "--alter --entity-type brokers --entity-name 0 --add-config broker.drained=true").OK(t)
	c.awaits("--strict --json", `"healthy":true`, `"findings":[]`).OK(t)
}

// advertise registers a broker 9 that is not there, until leave is called.
func (c cluster) advertise(address string) (leave func()) {
	at, session := netip.MustParseAddrPort(address), c.Session()
	endpoint := zkclient.Endpoint{Listener: "PLAINTEXT", SecurityProtocol: "PLAINTEXT", Host: at.Addr().String(), Port: int32(at.Port())}
	_, err := session.Register(c.t.Context(), zkclient.Broker{ID: 9, Endpoints: []zkclient.Endpoint{endpoint}, DiskIDs: []zkclient.UUID{zkclient.NewUUID()}, Spared: true})
	if err != nil {
		c.t.Fatal(err)
	}
	return session.Close
}

func TestAnAdvertisedAddressThatDoesNotWorkIsNamed(t *testing.T) {
	c := start(t, 1)
	stranger := brokertest.Start(t, brokertest.Options{}).Addrs()[0]
	for _, advertised := range []struct{ address, cause string }{
		{zktest.FreeAddr(t), "refused"},
		{clitest.Listen(t).Addr().String(), "no answer within"},
		{stranger, "a broker of the cluster"},
	} {
		leave := c.advertise(advertised.address)
		c.awaits("--timeout-ms 500", `PROBLEM unreachable-broker: broker 9 advertises "`+advertised.address, advertised.cause, "advertised.listeners").Fails(t, "unreachable-broker")
		leave()
		c.awaits("", "Healthy: 1 live broker")
	}
}

func TestAStuckTransactionIsNamedWithACommandThatEndsIt(t *testing.T) {
	c := start(t, 1)
	c.run(producer.Command(), "--topic t").OK(t)
	c.Crash(0)
	path := filepath.Join(c.LogDirs(0)[0], "t-0", "00000000000000000000.log")
	log, err := os.ReadFile(path)
	stray := record.Build(record.Header{BaseOffset: 1, Transactional: true, ProducerID: 7000}, record.Record{Timestamp: time.Now().UnixMilli()})
	if err != nil || os.WriteFile(path, append(log, stray...), 0o644) != nil {
		t.Fatal("cannot append to the log")
	}
	c.Restart(0)

	c.awaits("", "Healthy").OK(t)
	const anyAge = "--max-transaction-timeout 0"
	result := c.awaits(anyAge, "PROBLEM stuck-transaction: producer 7000", ": t-0\n")
	result.Fails(t, "stuck-transaction")
	_, remedy, _ := strings.Cut(result.Out, "--bootstrap-server ... ")
	remedy, _, _ = strings.Cut(remedy, ".\n")
	c.run(transactions.Command(), remedy).OK(t)
	c.run(health.Command(), anyAge).OK(t)
}

func TestNoClusterIsNotHealthy(t *testing.T) {
	result := clitest.Run(t, health.Command(), "", "--bootstrap-server", zktest.FreeAddr(t), "--json")
	if result.Fails(t, "no broker answers"); !strings.Contains(result.Out, `"healthy":false`) || !strings.Contains(result.Out, `"check":"connection"`) {
		t.Errorf("printed %q", result.Out)
	}
}
