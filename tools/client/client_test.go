package client_test

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/client"
	"gregor/zkclient/zktest"
)

func connect(t *testing.T, servers string, properties ...string) clitest.Result {
	t.Helper()
	cmd := &cobra.Command{Use: "connect"}
	flags := client.RoleFlags(cmd, "tool")
	cmd.RunE = func(*cobra.Command, []string) error {
		properties, err := flags.Properties()
		if err != nil {
			return err
		}
		c, err := client.Connect(cmd, properties)
		if err == nil {
			c.Close()
		}
		return err
	}
	args := []string{"--bootstrap-server", servers}
	for _, property := range properties {
		args = append(args, "--tool-property", property)
	}
	return clitest.Run(t, cmd, "", args...)
}

func TestOneLiveBootstrapServerIsEnough(t *testing.T) {
	live := brokertest.Start(t, brokertest.Options{}).Addrs()[0]
	servers := clitest.Listen(t).Addr().String() + ", " + zktest.FreeAddr(t) + ",PLAINTEXT://" + live
	for range 20 { // the client picks among them at random
		if result := connect(t, servers, "security.protocol=plaintext"); result != (clitest.Result{}) {
			t.Fatalf("got %+v", result)
		}
	}
}

func TestUnreachableBrokerIsExplained(t *testing.T) {
	refusing := zktest.FreeAddr(t)
	connect(t, refusing).Fails(t, refusing, "connection refused")
	connect(t, clitest.Listen(t).Addr().String(), "socket.connection.setup.timeout.ms=100").Fails(t, "no answer")
	connect(t, zktest.Embedded(t)).Fails(t, "ZooKeeper")
	connect(t, "localhost").Fails(t, "host:port")
	connect(t, "").Fails(t, "--bootstrap-server")
}

func TestWrongAdvertisedAddressIsNamed(t *testing.T) {
	listening, advertised := zktest.FreeAddr(t), zktest.FreeAddr(t)
	brokertest.Start(t, brokertest.Options{Settings: map[string]string{
		"listeners":            "PLAINTEXT://" + listening,
		"advertised.listeners": "PLAINTEXT://" + advertised,
	}})
	connect(t, listening).Fails(t, advertised, "advertised.listeners")
}

func TestSecuritySettingsAreNeverIgnored(t *testing.T) {
	addr := zktest.FreeAddr(t)
	for _, property := range []string{"Security.Protocol=SASL_SSL", "sasl.jaas.config=hunter2", "SSL.key.password=hunter2"} {
		key, _, _ := strings.Cut(property, "=")
		result := connect(t, addr, property)
		result.Fails(t, key, "security.protocol is not set")
		if strings.Contains(result.Err, "hunter2") {
			t.Errorf("the secret was printed: %q", result.Err)
		}
	}
	connect(t, "SSL://"+addr).Fails(t, "security.protocol is not set")
}

func TestZooKeeperFailsOnlyIfEveryServerRefuses(t *testing.T) {
	dead := zktest.FreeAddr(t)
	session, err := client.ConnectZooKeeper(t.Context(), dead+","+zktest.Embedded(t))
	if err != nil {
		t.Fatal(err)
	}
	session.Close()
	if _, err := client.ConnectZooKeeper(t.Context(), dead); err == nil || !strings.Contains(err.Error(), "correct --zookeeper") {
		t.Errorf("got %v", err)
	}
}
