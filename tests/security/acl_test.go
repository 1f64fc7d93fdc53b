package security_test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker"
	"gregor/broker/brokertest"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/cli/clitest"
	"gregor/tools/client"
	"gregor/tools/zkshell"
	"gregor/zkclient/zktest"
)

// openUnlessRuled lets brokers and tests, which are all anonymous, use whatever has no ACL.
var openUnlessRuled = probe.Settings{"authorizer.class.name": "kafka.security.authorizer.AclAuthorizer", "allow.everyone.if.no.acl.found": "true"}

// aclCreation parses "topic literal orders User:alice * read allow". Any other word is Unknown.
func aclCreation(text string) (c kmsg.CreateACLsRequestCreation) {
	words := strings.Split(text, " ")
	c.ResourceType, _ = kmsg.ParseACLResourceType(words[0])
	c.ResourcePatternType, _ = kmsg.ParseACLResourcePatternType(words[1])
	c.ResourceName, c.Principal, c.Host = words[2], words[3], words[4]
	c.Operation, _ = kmsg.ParseACLOperation(words[5])
	c.PermissionType, _ = kmsg.ParseACLPermissionType(words[6])
	return c
}

// aclFilter is aclCreation in which a dash is null.
func aclFilter(text string) kmsg.DeleteACLsRequestFilter {
	c := aclCreation(text)
	nullable := func(word string) *string {
		if word == "-" {
			return nil
		}
		return &word
	}
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: c.ResourceType, ResourcePatternType: c.ResourcePatternType, ResourceName: nullable(c.ResourceName),
		Principal: nullable(c.Principal), Host: nullable(c.Host), Operation: c.Operation, PermissionType: c.PermissionType,
	}
}

func sendCreateACLs(conn *probe.Conn, version int16, texts ...string) []kmsg.CreateACLsResponseResult {
	request := &kmsg.CreateACLsRequest{}
	for _, text := range texts {
		request.Creations = append(request.Creations, aclCreation(text))
	}
	return probe.Ask[*kmsg.CreateACLsResponse](conn, version, request).Results
}

func sendDeleteACLs(conn *probe.Conn, version int16, texts ...string) []kmsg.DeleteACLsResponseResult {
	request := &kmsg.DeleteACLsRequest{}
	for _, text := range texts {
		request.Filters = append(request.Filters, aclFilter(text))
	}
	return probe.Ask[*kmsg.DeleteACLsResponse](conn, version, request).Results
}

// sendDescribeACLs returns the principals' names.
func sendDescribeACLs(conn *probe.Conn, version int16, text string) (names string, code int16) {
	f := aclFilter(text)
	response := probe.Ask[*kmsg.DescribeACLsResponse](conn, version, &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourcePatternType: f.ResourcePatternType, ResourceName: f.ResourceName,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	})
	for _, resource := range response.Resources {
		for _, entry := range resource.ACLs {
			names += strings.TrimPrefix(entry.Principal, "User:")
		}
	}
	return names, response.ErrorCode
}

const anyACL = "any any - - - any any"

func TestACLFiltersInEveryVersion(t *testing.T) {
	t.Parallel()
	conn := probe.Start(t, openUnlessRuled).Dial(t)
	for version := range int16(3) {
		results := append(
			sendCreateACLs(conn, version, "topic literal * User:a * all allow", "topic literal orders User:b * read allow",
				"topic literal orders User:c 192.0.2.1 write deny", "group literal orders User:* * read allow"),
			sendCreateACLs(conn, max(version, 1), "topic prefixed ord User:d * read allow", "topic prefixed orders User:e * read allow")...)
		for _, result := range results {
			probe.Code(t, "creating", result.ErrorCode, nil)
		}
		filters := map[string]string{
			anyACL: "abcde*", "topic literal orders - - any any": "bc", "any any orders - - any any": "bce*",
			"topic match orders - - any any": "abcde", "topic match order - - any any": "ad", "topic match * - - any any": "a",
			"topic prefixed orders - - any any": "e", "any match - - - read allow": "bde*", "any any - - - all any": "a",
			"any any - User:* - any any": "*", "any any - - 192.0.2.1 any any": "c", "any any - - - any deny": "c", "user any - - - any any": "",
		}
		if version == 0 {
			// It knows of no prefixes.
			filters = map[string]string{anyACL: "abc*", "topic any orders - - any any": "bc"}
		}
		for filter, want := range filters {
			got, code := sendDescribeACLs(conn, version, filter)
			probe.Code(t, filter, code, nil)
			probe.Equal(t, fmt.Sprintf("v%d of %s", version, filter), got, want)
		}

		deleted := sendDeleteACLs(conn, version, "topic literal orders - - any deny", "topic literal orders - - any any", "group literal none - - any any")
		probe.Equal(t, "the first filter's", deleted[0].MatchingACLs, []kmsg.DeleteACLsResponseResultMatchingACL{{
			ResourceType: kmsg.ACLResourceTypeTopic, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, ResourceName: "orders",
			Principal: "User:c", Host: "192.0.2.1", Operation: kmsg.ACLOperationWrite, PermissionType: kmsg.ACLPermissionTypeDeny,
		}})
		probe.Equal(t, "the other filters' counts", []int{len(deleted[1].MatchingACLs), len(deleted[2].MatchingACLs)}, []int{1, 0})
		left, _ := sendDescribeACLs(conn, 2, anyACL)
		probe.Equal(t, "what is left", left, "ade*")
		sendDeleteACLs(conn, 2, anyACL)
	}
}

func TestInvalidACLFailsAlone(t *testing.T) {
	t.Parallel()
	conn := probe.Start(t, openUnlessRuled).Dial(t)
	for text, says := range map[string]string{
		"cluster literal c User:x * all allow": "kafka-cluster", "topic literal  User:x * all allow": "empty",
		"group literal ../Topic/t User:x * all allow": "znode", "group literal .. User:x * all allow": "znode",
		"topic literal t x * all allow": "User:NAME", "topic literal t User:\xff * all allow": "UTF-8",
		"any literal t User:x * all allow": "resource type", "? literal t User:x * all allow": "resource type", "topic match t User:x * all allow": "pattern type",
		"topic literal t User:x * any allow": "operation", "topic literal t User:x * all any": "permission type",
	} {
		results := sendCreateACLs(conn, 2, text, "topic literal t User:a * all allow")
		probe.Code(t, text, results[0].ErrorCode, kerr.InvalidRequest)
		probe.Code(t, "the one after "+text, results[1].ErrorCode, nil)
		if !strings.Contains(*results[0].ErrorMessage, says) {
			t.Errorf("%q is refused with %q", text, *results[0].ErrorMessage)
		}
	}
	for _, filter := range []string{"? any - - - any any", "any ? - - - any any", "any any - - - ? any", "any any - - - any ?"} {
		_, code := sendDescribeACLs(conn, 2, filter)
		probe.Code(t, "describing "+filter, code, kerr.InvalidRequest)
		probe.Code(t, "deleting "+filter, sendDeleteACLs(conn, 2, filter)[0].ErrorCode, kerr.InvalidRequest)
	}
	var crowd []string
	for i := range 4000 {
		crowd = append(crowd, fmt.Sprintf("topic literal t User:%0200d * all allow", i))
	}
	result := sendCreateACLs(conn, 2, crowd...)[0]
	if probe.Code(t, "more than a znode holds", result.ErrorCode, kerr.InvalidRequest); !strings.Contains(*result.ErrorMessage, "one znode") {
		t.Errorf("refused with %q", *result.ErrorMessage)
	}
	stored, _ := sendDescribeACLs(conn, 2, anyACL)
	probe.Equal(t, "what is stored", stored, "a")
}

func TestACLRequestsWithoutAnAuthorizer(t *testing.T) {
	t.Parallel()
	conn := probe.Start(t, nil).Dial(t)
	_, code := sendDescribeACLs(conn, 0, anyACL)
	probe.Code(t, "DescribeAcls", code, kerr.SecurityDisabled)
	probe.Code(t, "CreateAcls", sendCreateACLs(conn, 1, "topic literal t User:a * all allow")[0].ErrorCode, kerr.SecurityDisabled)
	probe.Code(t, "DeleteAcls", sendDeleteACLs(conn, 2, anyACL)[0].ErrorCode, kerr.SecurityDisabled)
}

func TestACLEditsThroughSeveralBrokersAndToolsAreAllKept(t *testing.T) {
	t.Parallel()
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2, Settings: openUnlessRuled})
	var editors sync.WaitGroup
	for i, target := range []string{"--bootstrap-server=" + cluster.Addrs()[0], "--bootstrap-server=" + cluster.Addrs()[1], "--zookeeper=" + cluster.ZooKeeper()} {
		editors.Go(func() {
			for j := range 4 {
				for _, change := range []string{"--add --allow-principal User:gone-%c", "--remove --force --allow-principal User:gone-%c", "--add --allow-principal User:%c"} {
					args := strings.Fields(fmt.Sprintf(change+" --topic t %s", 'a'+4*i+j, target))
					if result := clitest.Run(t, acls.Command(), "", args...); result.Code != 0 {
						t.Errorf("%s: %s", args, result.Err)
					}
				}
			}
		})
	}
	editors.Wait()
	for _, id := range cluster.IDs() {
		conn := probe.Broker{Cluster: cluster, ID: id}.Dial(t)
		probe.Eventually(t, "the broker has every addition and none that was removed", func() bool {
			stored, _ := sendDescribeACLs(conn, 2, anyACL)
			return stored == "abcdefghijkl"
		})
	}
}

// isClosedByACL needs neither the topic nor ZooKeeper.
func isClosedByACL(conn *probe.Conn, topic string) bool {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
	return probe.Ask[*kmsg.MetadataResponse](conn, 4, request).Topics[0].ErrorCode == kerr.TopicAuthorizationFailed.Code
}

func TestACLsApplyAtOnceHereSoonElsewhereAndFromTheFirstRequestAfterARestart(t *testing.T) {
	t.Parallel()
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2, Settings: openUnlessRuled})
	other := probe.Broker{Cluster: cluster, ID: 1}
	here, there := probe.Broker{Cluster: cluster}.Dial(t), other.Dial(t)
	const denial = "topic prefixed sec User:ANONYMOUS * all deny"
	for range 10 {
		sendDeleteACLs(here, 2, denial)
		probe.Equal(t, "closed after the deletion", isClosedByACL(here, "secret"), false)
		sendCreateACLs(here, 2, denial)
		probe.Equal(t, "closed after the creation", isClosedByACL(here, "secret"), true)
	}
	probe.Eventually(t, "the other broker applies it", func() bool { return isClosedByACL(there, "secret") })
	other.Restart()
	probe.Equal(t, "closed after a restart", isClosedByACL(other.Dial(t), "secret"), true)
}

func TestACLChangesMadeWhileTheSessionWasLostArePickedUp(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Embedded(t)
	proxy := zktest.NewProxy(t, zooKeeper)
	run := func(line string) {
		clitest.Run(t, acls.Command(), "", strings.Fields("--zookeeper "+zooKeeper+" "+line)...).OK(t)
	}
	run("--add --deny-principal User:* --topic before")
	cluster := brokertest.Start(t, brokertest.Options{
		ZooKeeper: proxy.Addr(), Settings: openUnlessRuled,
		BrokerSettings: map[int32]probe.Settings{0: {"zookeeper.session.timeout.ms": "4000"}},
	})
	conn := probe.Broker{Cluster: cluster}.Dial(t)
	observer, err := client.ConnectZooKeeper(t.Context(), zooKeeper)
	probe.Must(t, err)
	defer observer.Close()

	proxy.Cut()
	probe.Eventually(t, "the session expires", func() bool {
		brokers, err := observer.Brokers(t.Context())
		return err == nil && len(brokers) == 0
	})
	run("--remove --force --topic before")
	run("--add --deny-principal User:* --topic meanwhile")
	described, _ := sendDescribeACLs(conn, 2, "topic literal before - - any any")
	probe.Equal(t, "what is described without ZooKeeper", described, "*")
	probe.Equal(t, "closed without ZooKeeper", isClosedByACL(conn, "before"), true)
	proxy.Restore()
	probe.Eventually(t, "both changes apply", func() bool { return isClosedByACL(conn, "meanwhile") && !isClosedByACL(conn, "before") })
}

func TestACLsThatZooKeeperHidesOpenNothing(t *testing.T) {
	t.Parallel()
	b := probe.Start(t, openUnlessRuled)
	sendCreateACLs(b.Dial(t), 2, "topic literal hidden User:* * all allow", "topic literal plain User:* * all allow")
	shell := func(words ...string) {
		clitest.Run(t, zkshell.Command(), "", append([]string{b.Cluster.ZooKeeper()}, words...)...).OK(t)
	}
	shell("setAcl", "/kafka-acl/Topic/hidden", "world:anyone:cdw")
	b.Restart()
	conn := b.Dial(t)
	probe.Equal(t, "which are closed", []bool{isClosedByACL(conn, "hidden"), isClosedByACL(conn, "plain")}, []bool{true, false})

	// Not even the names are known now.
	shell("setAcl", "/kafka-acl/Topic", "world:anyone:cdw")
	b.Cluster.Stop(0)
	settings, err := conf.New(map[string]string{
		"broker.id": "0", "listeners": "PLAINTEXT://" + zktest.FreeAddr(t), "log.dirs": b.Cluster.LogDirs(0)[0],
		"zookeeper.connect": b.Cluster.ZooKeeper(), "authorizer.class.name": openUnlessRuled["authorizer.class.name"],
	})
	probe.Must(t, err)
	logger, _ := logtest.NewNullLogger()
	started, err := broker.Start(t.Context(), settings, broker.Options{Logger: logger})
	if err == nil {
		probe.Must(t, started.Close())
	}
	if !strings.Contains(fmt.Sprint(err), `cannot load the ACLs: read "/kafka-acl/Topic"`) {
		t.Errorf("the start ended with %v", err)
	}
}

func TestACLNamesAnIPv6HostAsJavaDoes(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		zktest.LeaveOut(t, "IPv6")
	}
	probe.Must(t, free.Close())
	cluster := brokertest.Start(t, brokertest.Options{Settings: openUnlessRuled, BrokerSettings: map[int32]probe.Settings{0: {"listeners": "PLAINTEXT://" + free.Addr().String()}}})
	conn := probe.Broker{Cluster: cluster}.Dial(t)
	sendCreateACLs(conn, 2, "topic literal * User:* * all allow", "topic literal six User:* 0:0:0:0:0:0:0:1 all deny", "topic literal four User:* 127.0.0.1 all deny")
	probe.Equal(t, "closed to ::1 by its own address, and by another", []bool{isClosedByACL(conn, "six"), isClosedByACL(conn, "four")}, []bool{true, false})
}
