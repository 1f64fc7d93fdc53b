package conf

import (
	"strings"
	"testing"
)

func TestZooKeeperCredentials(t *testing.T) {
	file := writeFile(t, "# the old one\r\nold:a:b\r\n\r\nnew:c #d\r\n")
	wantEqual(t, mustLoad(t, credentialsFileKey+"="+file).ZooKeeper.Credentials, []string{"old:a:b", "new:c #d"})
	z := mustLoad(t, "zookeeper.set.acl=true\n"+credentialsKey+"=kafka:pw #1").ZooKeeper
	wantEqual(t, z.Credentials, []string{"kafka:pw #1"})
	wantEqual(t, z.SetACL, true)

	for lines, want := range map[string]string{
		"zookeeper.set.acl=true":                                          "znodes need an owner",
		credentialsKey + "=hunter2":                                       "expected user:password",
		credentialsKey + "=kafka:hunter2é":                                "ASCII",
		credentialsKey + "=kafka:hunter2\n" + credentialsFileKey + "=f":   "remove one",
		credentialsFileKey + "=" + file + ".missing":                      "no such file",
		credentialsFileKey + "=" + writeFile(t, "\n"):                     "has 0 lines",
		credentialsFileKey + "=" + writeFile(t, "kafka:hunter2\nhunter2"): ":2: expected user:password",
	} {
		_, err := Load(Sources{File: writeFile(t, "log.dirs=/data\nzookeeper.connect=zk\n"+lines)})
		if wantError(t, err, want); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestToolsReadTheBrokersVariables(t *testing.T) {
	for variable, value := range map[string]string{ZooKeeperCredentialsVariable: "kafka:pw", ZooKeeperCredentialsFileVariable: writeFile(t, "kafka:pw\n")} {
		b, err := Load(Sources{Overrides: []string{"log.dirs=/data", "zookeeper.connect=zk"}, Environ: []string{variable + "=" + value}})
		if err != nil {
			t.Fatal(err)
		}
		tool, err := ZooKeeperCredentials(func(name string) string { return map[string]string{variable: value}[name] })
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, [][]string{b.ZooKeeper.Credentials, tool}, [][]string{{"kafka:pw"}, {"kafka:pw"}})
	}
	_, err := ZooKeeperCredentials(func(string) string { return "kafka:pw" })
	wantError(t, err, "unset one")
}
