package configs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gregor/tools/cli/clitest"
	"gregor/tools/configs"
	"gregor/zkclient/zktest"
)

func TestAUserCanBeTheFirstThingInZooKeeper(t *testing.T) {
	server := zktest.Embedded(t)
	file := filepath.Join(t.TempDir(), "user.properties")
	if err := os.WriteFile(file, []byte("SCRAM-SHA-512=iterations=5000,password=a[b],c\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, connect := range []string{server, server + "/not/yet"} {
		run := func(args ...string) clitest.Result {
			return clitest.Run(t, configs.Command(), "", append(args, "--zookeeper", connect, "--user", "admin")...)
		}
		got := run("--alter", "--add-config-file", file)
		if warned := strings.Contains(got.Err, "chroot"); got.Code != 0 || warned != (connect != server) {
			t.Errorf("%s: got %+v", connect, got)
		}
		if out := run("--describe").OK(t); !strings.Contains(out, "are SCRAM-SHA-512=salt=") || !strings.HasSuffix(out, ",iterations=5000\n") {
			t.Errorf("%s: got %q", connect, out)
		}
	}
}

func TestNoMistakeShowsAPassword(t *testing.T) {
	server := zktest.Embedded(t)
	for _, line := range []string{
		"--user u --add-config SCRAM-SHA-256=[password=hunter",
		"--user u --add-config SCRAM-SHA-256=[password=a]hunter]",
		"--user u --add-config SCRAM-SHA-256=password=a,hunter",
		"--user u --add-config SCRAM-SHA-256=password=a,hunter=b",
		"--user u --add-config SCRAM-SHA-256=[password=a hunter]",
		"--user u --add-config SCRAM-SHA-256=[iterations=4096, password=hunter]",
		"--user u --add-config SCRAM-SHA-256=hunter",
		"--user u --add-config SCRAM-SHA-256=[pasword=hunter]",
		"--user u --add-config SCRAM-SHA-256=[password=a,iterations=hunter]",
		"--user u --add-config SCRAM-SHA-256=[iterations=1,password=hunter]",
		"--user u --add-config SCRAM-SHA-1=[password=hunter]",
		"--user u --add-config producer_byte_rate=1;SCRAM-SHA-256=password=hunter",
		"--user u --delete-config SCRAM-SHA-256=[password=hunter]",
		"--user u SCRAM-SHA-256=[password=hunter]",
		"--client c --add-config SCRAM-SHA-256=[password=hunter]",
		"--broker-defaults --add-config SCRAM-SHA-256=[password=hunter]",
	} {
		got := clitest.Run(t, configs.Command(), "", strings.Fields("--alter --zookeeper "+server+" "+line)...)
		if got.Code == 0 || strings.Contains(got.Out+got.Err, "hun") {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}
