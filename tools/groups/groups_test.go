package groups_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tools/cli/clitest"
	"gregor/tools/consumer"
	"gregor/tools/groups"
)

type cluster struct {
	*brokertest.Cluster
	t     *testing.T
	admin *kadm.Client
	where string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start has a topic "orders" with the ends that it had for Kafka 0.11's own
// output, and with offsets 44, 33 and 52 at 2017-11-06T20:27:40 UTC.
func start(t *testing.T, brokers int) cluster {
	t.Parallel()
	c := cluster{t: t, Cluster: brokertest.Start(t, brokertest.Options{Brokers: brokers, Settings: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "3", "log.retention.ms": "-1",
	}})}
	c.where = "--bootstrap-server " + c.Addrs()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Addrs()[0]), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(client.Close)
	c.admin = kadm.NewClient(client)
	_, err = c.admin.CreateTopic(t.Context(), 3, 1, nil, "orders")
	must(t, err)
	var records []*kgo.Record
	for partition, log := range [][2]int64{{44, 270}, {33, 259}, {52, 312}} {
		for offset := range log[1] {
			records = append(records, &kgo.Record{Topic: "orders", Partition: int32(partition), Timestamp: time.Unix(1510000060+offset-log[0], 0)})
		}
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	return c
}

func (c cluster) commit(group string, at ...int64) {
	c.t.Helper()
	var offsets kadm.Offsets
	for partition, offset := range at {
		offsets.AddOffset("orders", int32(partition), offset, -1)
	}
	must(c.t, c.admin.CommitAllOffsets(c.t.Context(), group, offsets))
}

func (c cluster) run(args string) clitest.Result {
	c.t.Helper()
	return clitest.Run(c.t, groups.Command(), "", strings.Fields(c.where+" "+args)...)
}

// varying is the random part of a member's id, with either kind of group.
var varying = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|_\S*-\d{13}-[0-9a-f]{8}`)

// same compares output with a literal in which | marks the end of trailing spaces.
func same(t *testing.T, got, want string) {
	t.Helper()
	got = varying.ReplaceAllStringFunc(got, func(id string) string {
		if id[0] == '_' {
			return "_HOST"
		}
		return "2f3f4776-38e3-4a39-9580-a86e1ed3c459"
	})
	if want = strings.ReplaceAll(want, "|\n", "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", strings.ReplaceAll(got, "\n", "|\n"), strings.ReplaceAll(want, "\n", "|\n"))
	}
}

func (c cluster) prints(args, want string) clitest.Result {
	c.t.Helper()
	result := c.run(args)
	same(c.t, result.OK(c.t), want)
	return result
}

// join adds a member that commits nothing, and returns what makes it leave.
func (c cluster) join(group, more string) (leave func()) {
	c.t.Helper()
	running := clitest.Start(c.t, consumer.Command(), nil, strings.Fields(c.where+" --topic orders --group "+group+
		" --consumer-property enable.auto.commit=false --consumer-property client.id="+group+"-1 "+more)...)
	clitest.Eventually(c.t, "a settled group", func() bool {
		result := c.run("--describe --json --group " + group)
		return result.Err == "" && strings.Count(result.Out, "consumerId") == 3
	})
	return func() {
		running.Interrupt()
		running.Wait(c.t).OK(c.t)
	}
}

func (c cluster) file(content string) string {
	path := filepath.Join(c.t.TempDir(), "offsets.csv")
	must(c.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c cluster) isAt(group string, want ...int64) {
	c.t.Helper()
	var rows string
	for partition, offset := range want {
		rows += fmt.Sprintf("orders,%d,%d\n", partition, offset)
	}
	c.prints("--reset-offsets --all-topics --to-current --export --group "+group, rows+"\n")
}

// The commands and tables are those of a session with Kafka 0.11.0.2, with rows in order.
func TestSessionOfKafka011(t *testing.T) {
	c := start(t, 3)
	c.prints("--list", "")
	c.commit("billing", 216, 227, 277)
	c.commit("settlement", 26, 28, 5)
	result := c.prints("--describe --group billing", `
TOPIC                          PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG        CONSUMER-ID                                       HOST                           CLIENT-ID
orders                         0          216             270             54         -                                                 -                              -
orders                         1          227             259             32         -                                                 -                              -
orders                         2          277             312             35         -                                                 -                              -
`)
	same(t, result.Err, "Consumer group 'billing' has no active members.\n")
	c.prints("--describe --group settlement", `
TOPIC                          PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG        CONSUMER-ID                                       HOST                           CLIENT-ID
orders                         0          26              270             244        -                                                 -                              -
orders                         1          28              259             231        -                                                 -                              -
orders                         2          5               312             307        -                                                 -                              -
`)
	result = c.run("--describe --group missing")
	result.Fails(t, `"missing" does not exist`)
	same(t, result.Out, "")

	leave := c.join("billing", "")
	c.prints("--list", "billing\nsettlement\n")
	c.prints("--describe --group billing", `
TOPIC                          PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG        CONSUMER-ID                                       HOST                           CLIENT-ID
orders                         0          216             270             54         billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459    /127.0.0.1                     billing-1
orders                         1          227             259             32         billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459    /127.0.0.1                     billing-1
orders                         2          277             312             35         billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459    /127.0.0.1                     billing-1
`)
	for _, mode := range []string{"--execute", "--dry-run"} {
		c.run("--reset-offsets --group billing --topic orders --to-earliest "+mode).Fails(t, `"billing" is active`)
	}
	leave()

	c.prints("--list", "billing\nsettlement\n")
	result = c.prints("--reset-offsets --group billing --topic orders --to-earliest", `
TOPIC                          PARTITION  NEW-OFFSET     |
orders                         0          0              |
orders                         1          0              |
orders                         2          0              |
`)
	same(t, result.Err, "gregor consumer-groups: warning: nothing has been changed; add --execute to make this reset\n")
	c.prints("--reset-offsets --group billing --topic orders:0,1 --shift-by -10 --execute", `
TOPIC                          PARTITION  NEW-OFFSET     |
orders                         0          206            |
orders                         1          217            |
`)
	result = c.prints("--reset-offsets --group billing --topic orders:2 --to-offset 100000 --execute", `
TOPIC                          PARTITION  NEW-OFFSET     |
orders                         2          312            |
`)
	same(t, result.Err, "gregor consumer-groups: warning: offset 100000 is outside orders-2, which runs from 0 to 312; using 312\n")
	c.prints("--reset-offsets --group billing --all-topics --to-latest --export", "orders,0,270\norders,1,259\norders,2,312\n\n")
	c.prints("--reset-offsets --group billing --topic orders --to-datetime 2017-11-06T20:27:40.000", `
TOPIC                          PARTITION  NEW-OFFSET     |
orders                         0          44             |
orders                         1          33             |
orders                         2          52             |
`)
	c.prints("--describe --group billing", `
TOPIC                          PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG        CONSUMER-ID                                       HOST                           CLIENT-ID
orders                         0          206             270             64         -                                                 -                              -
orders                         1          217             259             42         -                                                 -                              -
orders                         2          312             312             0          -                                                 -                              -
`)
}

func TestTablesOfKafka39(t *testing.T) {
	c := start(t, 1)
	c.commit("billing", 216)
	c.commit("a-group-with-a-long-name", 26)
	c.join("billing", "")
	c.prints("--describe --all-groups", `
GROUP                    TOPIC           PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG             CONSUMER-ID     HOST            CLIENT-ID
a-group-with-a-long-name orders          0          26              270             244             -               -               -

GROUP           TOPIC           PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG             CONSUMER-ID                                    HOST            CLIENT-ID
billing         orders          0          216             270             54              billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459 /127.0.0.1      billing-1
billing         orders          1          -               259             -               billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459 /127.0.0.1      billing-1
billing         orders          2          -               312             -               billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459 /127.0.0.1      billing-1
`)
	c.prints("--describe --group billing --members", `
GROUP           CONSUMER-ID                                    HOST            CLIENT-ID       #PARTITIONS     |
billing         billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459 /127.0.0.1      billing-1       3               |
`)
	c.prints("--describe --state --group billing", fmt.Sprintf(`
GROUP                     COORDINATOR (ID)          ASSIGNMENT-STRATEGY  STATE           #MEMBERS
billing                   %-25s range                Stable          1
`, c.Addrs()[0]+"  (0)"))
	c.prints("--list --state", `GROUP                              STATE               |
a-group-with-a-long-name           Empty               |
billing                            Stable              |
`)
	c.prints("--list --state stable --type", `GROUP                     TYPE                 STATE               |
billing                   Classic              Stable              |
`)
	c.prints("--list --state Dead --json", "[]\n")
	c.prints("--describe --group a-group-with-a-long-name --json",
		`[{"group":"a-group-with-a-long-name","topic":"orders","partition":0,"currentOffset":26,"logEndOffset":270,"lag":244}]`+"\n")

	c.join("fixed", "--consumer-property group.instance.id=one")
	c.prints("--describe --group fixed --members --verbose", `
GROUP           CONSUMER-ID                              GROUP-INSTANCE-ID HOST            CLIENT-ID       #PARTITIONS     ASSIGNMENT
fixed           one-2f3f4776-38e3-4a39-9580-a86e1ed3c459 one               /127.0.0.1      fixed-1         3               orders(0,1,2)
`)
}

func TestEveryFormOfReset(t *testing.T) {
	c := start(t, 1)
	var trimmed kadm.Offsets
	trimmed.AddOffset("orders", 0, 10, -1)
	_, err := c.admin.DeleteRecords(t.Context(), trimmed)
	must(t, err)
	for _, c.where = range []string{c.where, "--zookeeper " + c.ZooKeeper()} {
		for _, step := range []struct {
			args string
			want []int64
		}{
			{"--topic orders:0 --to-offset 100", []int64{100}},
			{"--topic orders --to-current", []int64{100, 259, 312}},
			{"--all-topics --shift-by -95", []int64{10, 164, 217}},
			{"--topic orders:1 --topic orders:2 --shift-by 9223372036854775807", []int64{10, 259, 312}},
			{"--all-topics --to-datetime 2017-11-06T21:27:40.500+01:00", []int64{45, 34, 53}},
			{"--all-topics --to-datetime 1969-12-31T23:59:59.999Z", []int64{10, 0, 0}},
			{"--all-topics --by-duration PT1H30M", []int64{270, 259, 312}},
			{"--all-topics --by-duration P99999999999D", []int64{10, 0, 0}},
			{"--all-topics --to-latest", []int64{270, 259, 312}},
			{"--from-file " + c.file("orders,0,3\r\norders,1,7\r\n\r\n"), []int64{10, 7, 312}},
			{"--topic orders:2 --from-file " + c.file("g,orders,1,1\ng,orders,2,2\nother,orders,2,3"), []int64{10, 7, 2}},
			{"--all-topics --to-earliest", []int64{10, 0, 0}},
		} {
			c.run("--reset-offsets --execute --group g " + step.args).OK(t)
			c.isAt("g", step.want...)
		}
		c.run("--reset-offsets --execute --group g --from-file "+c.file("orders,1,5\norders,3,5")).Fails(t, "no partition 3")
		c.isAt("g", 10, 0, 0)
	}
}

func TestExportOfSeveralGroupsRestoresThem(t *testing.T) {
	c := start(t, 1)
	c.commit(`#a,"b"`, 1, 2)
	c.commit("c", 3)
	saved := c.prints("--reset-offsets --all-groups --all-topics --to-current --export",
		`"#a,""b""",orders,0,1`+"\n"+`"#a,""b""",orders,1,2`+"\nc,orders,0,3\n\n").Out
	c.commit("live", 4)
	c.join("live", "")
	result := c.run("--reset-offsets --all-groups --topic orders:0 --to-latest --execute")
	result.Fails(t, `"live" is active`)
	same(t, result.Out, `
GROUP                          TOPIC                          PARTITION  NEW-OFFSET     |
#a,"b"                         orders                         0          270            |
c                              orders                         0          270            |
`)
	c.isAt("c", 270)
	c.run("--reset-offsets --all-groups --execute --from-file " + c.file(saved)).OK(t)
	c.isAt(`#a,"b"`, 1, 2)
	c.isAt("c", 3)
}

func TestDeleting(t *testing.T) {
	c := start(t, 1)
	c.commit("a", 1, 2)
	c.commit("b", 3)
	c.commit("live", 4)
	c.join("live", "")
	c.prints("--delete-offsets --group a --topic orders:1", `
TOPIC                          PARTITION       STATUS         |
orders                         1               Successful     |
`)
	c.isAt("a", 1)
	c.run("--delete-offsets --group live --topic orders").Fails(t, "orders-0", "is reading the topic")
	c.prints("--delete --group a", "Deletion of requested consumer groups ('a') was successful.\n")
	c.run("--delete --group a").Fails(t, "does not exist")
	result := c.run("--delete --all-groups")
	result.Fails(t, `"live" is active`)
	same(t, result.Out, "Deletion of requested consumer groups ('b') was successful.\n")
	c.prints("--list", "live\n")
}

func (c cluster) check(args string) clitest.Result {
	return clitest.Run(c.t, groups.CheckerCommand(), "", strings.Fields("--zookeeper "+c.ZooKeeper()+" "+args)...)
}

func TestGroupsInZooKeeper(t *testing.T) {
	c := start(t, 1)
	c.commit("on-brokers", 1)
	c.where = "--zookeeper " + c.ZooKeeper()
	for _, group := range []string{"a", "b", "c", "live"} {
		c.run("--reset-offsets --topic orders:0 --to-offset 216 --execute --group " + group).OK(t)
	}
	c.prints("--list", "a\nb\nc\nlive\n")
	c.prints("--describe --group a", `
TOPIC                          PARTITION  CURRENT-OFFSET  LOG-END-OFFSET  LAG        CONSUMER-ID                                       |
orders                         0          216             270             54         -                                                 |
`)
	leave := c.join("live", "")
	same(t, c.check("--group live --broker-info").OK(t), `Group           Topic                          Pid Offset          logSize         Lag             Owner
live            orders                         0   216             270             54              live_HOST-0
live            orders                         1   -1              259             unknown         live_HOST-0
live            orders                         2   -1              312             unknown         live_HOST-0
BROKER INFO
0 -> `+c.Addrs()[0]+"\n")
	for _, args := range []string{"--delete", "--delete --topic orders", "--reset-offsets --all-topics --to-latest --execute"} {
		c.run("--group live "+args).Fails(t, `"live" is active`)
	}
	c.run("--describe --group on-brokers").Fails(t, "does not exist")
	c.prints("--delete --group a", "Deleted all consumer group information for group 'a' in zookeeper.\n")
	c.prints("--delete --group b --topic orders", "Deleted consumer group information for group 'b' topic 'orders' in zookeeper.\n")
	c.run("--delete --group b --topic orders").Fails(t, "has nothing of topic")
	c.prints("--delete --topic orders", "Deleted consumer group information for all inactive consumer groups for topic 'orders' in zookeeper.\n")
	c.prints("--describe --group c --json", "[]\n")
	leave()
	c.isAt("live", 216)

	c.Stop(0)
	c.prints("--list", "b\nc\nlive\n")
	c.run("--delete --all-groups").OK(t)
	c.prints("--list", "")
}

func TestCheckerShowsAGroupOnTheBrokers(t *testing.T) {
	c := start(t, 1)
	c.check("--group billing").Fails(t, "does not exist")
	if topics, err := c.Session().TopicNames(t.Context()); err != nil || len(topics) != 1 {
		t.Errorf("looking left the topics %q, %v", topics, err)
	}
	c.commit("billing", 216, 227, 277)
	const table = `Group           Topic                          Pid Offset          logSize         Lag             Owner
billing         orders                         0   216             270             54              none
billing         orders                         1   227             259             32              none
billing         orders                         2   277             312             35              none
`
	same(t, c.check("--group billing").OK(t), table)
	c.join("billing", "")
	same(t, c.check("--group billing --topic orders").OK(t), strings.ReplaceAll(table, "none", "billing-1-2f3f4776-38e3-4a39-9580-a86e1ed3c459"))
	c.check("--group billing --topic orders,absent").Fails(t, `"absent" does not exist`)
	c.check("--topic orders").Fails(t, "give --group")
}

func TestOfflinePartitionIsShownAndFails(t *testing.T) {
	c := start(t, 3)
	c.commit("g", 1, 2, 3)
	c.Stop(2)
	result := c.run("--describe --group g --json")
	result.Fails(t, "cannot find the offsets of orders-")
	if strings.Count(result.Out, `"partition"`) != 3 || strings.Count(result.Out, `"lag":null`) != 1 {
		t.Errorf("got %s", result.Out)
	}
	c.run("--reset-offsets --group g --all-topics --to-earliest --execute").Fails(t, "cannot find the offsets")
}

func TestNameCannotBreakTheTable(t *testing.T) {
	c := start(t, 1)
	c.commit("a\nb\x1b[2J", 1)
	c.prints("--list", `"a\nb\x1b[2J"`+"\n")
}

func TestRefusals(t *testing.T) {
	c := start(t, 1)
	const reset = "--reset-offsets --group g "
	for args, want := range map[string]string{
		"":                                       "give --list or",
		"--list --describe":                      "cannot be used",
		"--list --group g":                       "--group cannot be used with --list",
		"--list --state Asleep":                  "use Stable",
		"--list --zookeeper localhost:1":         "cannot be used with --zookeeper",
		"--describe":                             "give --group or --all-groups",
		"--describe --group=":                    "--group is empty",
		"--describe --group g --members --state": "cannot be used",
		"--describe --group g --state Stable":    "only with --list",
		"--delete":                               "give --group or --all-groups",
		"--delete --group g --topic orders":      "use --delete-offsets",
		"--delete --group g --dry-run":           "--dry-run cannot be used with --delete",
		"--delete-offsets --group g":             "--topic",

		reset + "--topic orders":                                 "give --to-earliest or",
		reset + "--to-latest":                                    "give --topic or --all-topics",
		reset + "--all-topics --to-latest":                       "has no offsets",
		reset + "--topic orders --to-latest --to-earliest":       "cannot be used",
		reset + "--topic orders --to-latest --execute --dry-run": "cannot be used",
		reset + "--topic absent --to-latest":                     `"absent" does not exist`,
		reset + "--topic ördérs --to-latest":                     "contains 'ö'",
		reset + "--topic orders:3 --to-latest":                   "no partition 3",
		reset + "--topic orders:x --to-latest":                   "not a number",
		reset + "--topic orders,clicks --to-latest":              "once for each",
		reset + "--topic orders --shift-by 1":                    "no offset in orders-0",
		reset + "--topic orders --to-offset -1":                  "0 or more",
		reset + "--topic orders --to-datetime 06/11/2017":        "write it as 2017-11-06T",
		reset + "--topic orders --by-duration P1M":               "PnDTnHnMnS",
		reset + "--from-file absent.csv":                         "no file",
		reset + "--from-file " + c.file("other,orders,0,1"):      `no row for group "g"`,
	} {
		c.run(args).Fails(t, want)
	}
	clitest.Run(t, groups.Command(), "", "--list").Fails(t, "no cluster is named")
}
