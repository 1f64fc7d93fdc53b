package scripts_test

import (
	"strings"
	"testing"
)

// What the commands print is tested in tests/admin.
func TestEachAdminScriptReachesTheCluster(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	b.daemon("config/server.properties").OK(t)
	b.tool("kafka-topics.sh", "--create", "--topic", "t").start().wait().OK(t)
	in.write("t.json", `{"partitions":[{"topic":"t","partition":0,"offset":0}]}`, 0o644)
	for line, want := range map[string]string{
		"kafka-configs.sh --describe --topic t":                                    "Dynamic configs for topic t are:\n",
		"kafka-reassign-partitions.sh --list":                                      "No partition reassignments found.\n",
		"kafka-preferred-replica-election.sh --path-to-json-file t.json":           "Preferred replica already elected for partitions t-0\n",
		"kafka-leader-election.sh --election-type unclean --topic t --partition 0": "Valid replica already elected for partitions t-0\n",
		"kafka-delete-records.sh --offset-json-file t.json":                        "partition: t-0\tlow_watermark: 0\n",
		"kafka-get-offsets.sh":                                                     "t:0:0\n",
		"kafka-log-dirs.sh --describe":                                             `{"partition":"t-0","size":0,`,
		"kafka-broker-api-versions.sh":                                             "\tDescribeLogDirs(35): 0 to 2 [usable: 2],\n",
	} {
		words := strings.Fields(line)
		if out := b.tool(words[0], words[1:]...).start().wait().OK(t); !strings.Contains(out, want) {
			t.Errorf("%s printed %q, without %q", line, out, want)
		}
	}
	b.tool("kafka-acls.sh", "--list").start().wait().Fails(t, "authorizer.class.name")
	in.run("gregor", "rebalance", "--bootstrap-server", b.addr).OK(t)
	in.run("gregor", "drain", "0", "--bootstrap-server", b.addr).Fails(t, "no broker would be left")
}
