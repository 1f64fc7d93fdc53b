package acls_test

import (
	"io"
	"log"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"gregor/broker/brokertest"
	"gregor/tools/acls"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

var withAuthorizer = map[string]string{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "super.users": "User:ANONYMOUS"}

// tool runs kafka-acls.sh with the flags that name one cluster.
type tool struct {
	t      *testing.T
	target string
}

func byZooKeeper(t *testing.T, connect string) tool {
	return tool{t, "--authorizer-properties zookeeper.connect=" + connect}
}

func (c tool) answering(input, line string) clitest.Result {
	return clitest.Run(c.t, acls.Command(), input, strings.Split(c.target+" "+line, " ")...)
}

func (c tool) run(line string) clitest.Result { return c.answering("", line) }

func (c tool) prints(line string, want ...string) {
	c.t.Helper()
	if got := c.run(line).OK(c.t); got != strings.Join(want, "") {
		c.t.Errorf("%s printed\n%q, want\n%q", line, got, strings.Join(want, ""))
	}
}

func (c tool) warns(line, warning string) {
	c.t.Helper()
	if result := c.run(line); result.Code != 0 || !strings.Contains(result.Err, warning) {
		c.t.Errorf("%s ended with %d and %q; want a warning with %q", line, result.Code, result.Err, warning)
	}
}

func TestThroughZooKeeperItPrintsTheLinesOfKafka011(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		c := byZooKeeper(t, addr)
		c.prints("--list")
		c.prints("--remove --force --group g", "Current ACLs for resource `Group:g`: \n  \n\n")
		const cluster = " ACLs for resource `Cluster:kafka-cluster`: \n \tUser:bob has Allow permission for operations: Describe from hosts: 192.0.2.1 \n\n"
		c.prints("--add --allow-principal User:bob --allow-host 192.0.2.1 --operation Describe --cluster", "Adding", cluster, "Current", cluster)
		const demo = " ACLs for resource `Topic:demo`: \n \tUser:bob has Allow permission for operations: Create from hosts: *\n" +
			"\tUser:bob has Allow permission for operations: Describe from hosts: *\n\tUser:bob has Allow permission for operations: Write from hosts: * \n\n"
		c.prints("--authorizer kafka.security.auth.SimpleAclAuthorizer --add --allow-principal User:bob --producer --topic demo", "Adding", demo, "Current", demo)
		const prefix = " ACLs for resource `Topic:PREFIXED:de`: \n \tUser:eve has Deny permission for operations: All from hosts: * \n\n"
		c.prints("--add --deny-principal User:eve --topic de --resource-pattern-type prefixed", "Adding", prefix, "Current", prefix)
		c.prints("--list", "Current", demo, "Current", prefix, "Current", cluster)
		c.prints("--list --topic demo --topic den --resource-pattern-type match", "Current", demo, "Current", prefix)
		c.prints("--remove --force --allow-principal User:bob --producer --topic demo", "Current ACLs for resource `Topic:demo`: \n  \n\n")
	})
}

func TestThroughBrokersItPrintsTheLinesOfKafka39(t *testing.T) {
	t.Parallel()
	c := tool{t, "--bootstrap-server " + brokertest.Start(t, brokertest.Options{Settings: withAuthorizer}).Addrs()[0]}
	block := func(kind, name, pattern string, operations ...string) string {
		return " ACLs for resource `ResourcePattern(resourceType=" + kind + ", name=" + name + ", patternType=" + pattern + ")`: \n \t(principal=User:bob, host=*, operation=" +
			strings.Join(operations, ", permissionType=ALLOW)\n\t(principal=User:bob, host=*, operation=") + ", permissionType=ALLOW) \n\n"
	}
	topic, group := block("TOPIC", "t", "PREFIXED", "CREATE", "DESCRIBE", "READ", "WRITE"), block("GROUP", "g", "PREFIXED", "READ")
	cluster, id := block("CLUSTER", "kafka-cluster", "LITERAL", "IDEMPOTENT_WRITE"), block("TRANSACTIONAL_ID", "x", "PREFIXED", "DESCRIBE", "WRITE")
	c.prints("--add --allow-principal User:bob --producer --idempotent --consumer --topic t --group g --transactional-id x --resource-pattern-type prefixed",
		"Adding", topic, "Adding", group, "Adding", cluster, "Adding", id)
	c.prints("--list", "Current", topic, "Current", group, "Current", cluster, "Current", id)
	c.prints("--list --topic t")
	c.prints("--list --cluster --principal User:bob --principal User:eve", "ACLs for principal `User:bob`\nCurrent", cluster, "ACLs for principal `User:eve`\n")

	const questions = "Are you sure you want to delete all ACLs for resource filter `ResourcePattern(resourceType=TOPIC, name=t, patternType=ANY)`? (y/n)\n" +
		"Are you sure you want to delete all ACLs for resource filter `ResourcePattern(resourceType=GROUP, name=g, patternType=ANY)`? (y/n)\n"
	const removal = "--remove --topic t --group g --resource-pattern-type any"
	c.answering("y\n", removal).Fails(t, "nothing was removed", "--force")
	if got := c.answering("n\nY\n", removal).OK(t); got != questions {
		t.Errorf("asked %q", got)
	}
	const question = "Are you sure you want to remove ACLs: \n \t(principal=User:bob, host=*, operation=WRITE, permissionType=ALLOW) \n" +
		" from resource filter `ResourcePattern(resourceType=TRANSACTIONAL_ID, name=xy, patternType=MATCH)`? (y/n)\n"
	if got := c.answering("y", "--remove --allow-principal User:bob --operation write --transactional-id xy --resource-pattern-type match").OK(t); got != question {
		t.Errorf("asked %q", got)
	}
	c.prints("--list", "Current", topic, "Current", cluster, "Current", block("TRANSACTIONAL_ID", "x", "PREFIXED", "DESCRIBE"))

	c.prints("--add --allow-principal User:bob --user-principal User:al --operation CreateTokens", "Adding", block("USER", "User:al", "LITERAL", "CREATE_TOKENS"))
	c.prints("--add --allow-principal User:bob --delegation-token d", "Adding", block("DELEGATION_TOKEN", "d", "LITERAL", "ALL"))
	const asJSON = `[{"resourceType":"DELEGATION_TOKEN","patternType":"LITERAL","name":"d","principal":"User:bob","host":"*","operation":"ALL","permissionType":"ALLOW"}]`
	if got := strings.Join(strings.Fields(c.run("--list --delegation-token d --json").OK(t)), ""); got != asJSON {
		t.Errorf("got %s", got)
	}
}

func TestBrokerWithoutAnAuthorizerSaysSo(t *testing.T) {
	t.Parallel()
	c := tool{t, "--bootstrap-server " + brokertest.Start(t, brokertest.Options{}).Addrs()[0]}
	for _, line := range []string{"--list", "--add --allow-principal User:a --topic t", "--remove --force --topic t"} {
		c.run(line).Fails(t, "authorizer.class.name")
	}
}

func TestACLsMadeBeforeTheFirstBrokerAreItsOwn(t *testing.T) {
	t.Parallel()
	connect := zktest.Embedded(t) + "/new/cluster"
	c := byZooKeeper(t, connect)
	c.run("--list").Fails(t, "no such chroot")
	c.warns("--add --allow-principal User:bob --topic early", "created the chroot")
	cluster := brokertest.Start(t, brokertest.Options{ZooKeeper: connect, Settings: withAuthorizer})
	if got := (tool{t, "--bootstrap-server " + cluster.Addrs()[0]}).run("--list").OK(t); !strings.Contains(got, "name=early") {
		t.Errorf("the broker lists %q", got)
	}
}

func TestMistakesAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	c := byZooKeeper(t, zktest.Embedded(t))
	c.run("--add --allow-principal User:bob --topic t --group g").OK(t)
	before := c.run("--list").OK(t)
	for line, says := range map[string]string{
		"--topic t":                                  "--list or --add or --remove",
		"--list --bootstrap-server b":                "cannot be used with",
		"--list --command-config c":                  "cannot be used with",
		"--list --authorizer a.B":                    "Java classes",
		"--list --zk-tls-config-file f":              "TLS",
		"--list --allow-principal User:a":            "cannot be used with",
		"--list --resource-pattern-type regex":       "literal, prefixed",
		"--add --topic t":                            "--allow-principal or --deny-principal",
		"--add --allow-principal User:a":             "no resource",
		"--add --allow-principal a --topic t":        "User:NAME",
		"--remove --force":                           "no resource",
		"--remove --force --topic=":                  "--topic is empty",
		"--remove --force --topic t --producer":      "needs --allow-principal",
		"--remove --force --topic t --allow-host h":  "needs --allow-principal",
		"--remove --force --topic t --operation All": "needs --allow-principal",
		"--remove --force --topic t --principal U:a": "needs --list",

		"--add --allow-principal User:a --topic t --group a/b":                      "prefix",
		"--add --allow-principal User:a --topic t --group g --operation Write":      "All, Read, Delete, Describe",
		"--add --allow-principal User:a --topic t --operation Any":                  "not an operation",
		"--add --allow-principal User:a --topic t --consumer":                       "needs --group",
		"--add --allow-principal User:a --topic t --producer --operation Read":      "cannot be used with",
		"--add --allow-principal User:a --topic t --resource-pattern-type match":    "LITERAL or PREFIXED",
		"--add --allow-principal User:a --cluster --resource-pattern-type prefixed": "always literal",
		"--add --topic t --allow-principal User:" + strings.Repeat("a", 1_000_000):  "one znode",
	} {
		c.run(line).Fails(t, says)
	}
	c.prints("--list", before)
	clitest.Run(t, acls.Command(), "", "--list").Fails(t, "--bootstrap-server or --authorizer-properties")
	clitest.Run(t, acls.Command(), "", "--list", "--authorizer-properties", "a=b").Fails(t, "no zookeeper.connect")
}

func TestWhatWouldHaveNoEffectGetsAWarning(t *testing.T) {
	t.Parallel()
	c := byZooKeeper(t, zktest.Embedded(t))
	c.warns("--add --topic t --deny-principal User:* --deny-host ::1", "write it as 0:0:0:0:0:0:0:1")
	c.warns("--add --topic t --deny-principal User:* --deny-host 192.0.2.0/24", "will match no client")
	c.warns("--add --topic t --group g --producer --allow-principal User:a", "Group:g is left as it is")
}

func TestListingKeepsTextAsTextAndNamesADamagedZnode(t *testing.T) {
	t.Parallel()
	addr := zktest.Embedded(t)
	c := byZooKeeper(t, addr)
	c.run("--add --topic t --allow-principal User:a\x1b[2J\nb").OK(t)
	raw, _, err := zk.Connect([]string{addr}, clitest.Patience, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer raw.Close()
	if _, err := raw.Create("/kafka-acl/Group/g", []byte("{"), 0, zk.WorldACL(zk.PermAll)); err != nil {
		t.Fatal(err)
	}
	listed := c.run("--list")
	if listed.Fails(t, "/kafka-acl/Group/g", "super users"); !strings.Contains(listed.Out, `"User:a\x1b[2J\nb" has Allow`) {
		t.Errorf("printed %q", listed.Out)
	}
	c.run("--remove --force --group g").Fails(t, "/kafka-acl/Group/g")
}
