//go:build kafka

package takeover

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/broker/security"
	"gregor/broker/security/acl"
	"gregor/conf"
	"gregor/tests/internal/probe"
	"gregor/tools/acls"
	"gregor/tools/apache"
	"gregor/tools/cli/clitest"
	"gregor/tools/client"
	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

// oracle is a JVM that runs the newest Kafka's AclAuthorizer and AclCommand.
type oracle struct {
	t         *testing.T
	questions io.Writer
	answers   *bufio.Reader
}

func startOracle(t *testing.T) oracle {
	t.Helper()
	jars, err := apache.Releases[0].Jars(t.Context(), "../../build/kafka", t.Output())
	probe.Must(t, err)
	java := exec.CommandContext(t.Context(), "java", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-Xmx256m", "-Dfile.encoding=UTF-8",
		"-cp", filepath.Join(jars, "*"), "testdata/Oracle.java")
	java.Stderr = t.Output()
	questions, err := java.StdinPipe()
	probe.Must(t, err)
	answers, err := java.StdoutPipe()
	probe.Must(t, err)
	probe.Must(t, java.Start())
	t.Cleanup(func() { _ = java.Wait() }) // it has been killed
	return oracle{t, questions, bufio.NewReader(answers)}
}

// ask takes words and values that print as Java's enums do.
func (o oracle) ask(words ...any) string {
	o.t.Helper()
	_, err := fmt.Fprintf(o.questions, strings.Repeat("%v\t", len(words))+"\n", words...)
	probe.Must(o.t, err)
	answer, err := o.answers.ReadString('\n')
	probe.Must(o.t, err)
	return strings.TrimSuffix(answer, "\n")
}

// sortedLines drops the order, which in Kafka's output is that of a hash table.
func sortedLines(text string) (lines []string) {
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSpace(line))
	}
	slices.Sort(lines)
	return lines
}

func TestKafkasAclCommandAndOursSeeEachOthersACLs(t *testing.T) {
	kafka := startOracle(t)
	cluster := brokertest.Start(t, brokertest.Options{
		ZooKeeper: zktest.Apache(t), Settings: probe.Settings{"authorizer.class.name": conf.AuthorizerClasses[0], "super.users": "User:ANONYMOUS"},
	})
	byBroker, byZooKeeper := "--bootstrap-server "+cluster.Addrs()[0], "--authorizer-properties zookeeper.connect="+cluster.ZooKeeper()
	ours := func(target, line string) []string {
		return sortedLines(clitest.Run(t, acls.Command(), "", strings.Fields(target+" "+line)...).OK(t))
	}
	theirs := func(target, line string) []string {
		return sortedLines(strings.ReplaceAll(kafka.ask("command", strings.ReplaceAll(target+" "+line, " ", "\t")), "|", "\n"))
	}
	for _, flags := range []string{
		"--allow-principal User:bob --producer --idempotent --consumer --topic t --group g:1 --transactional-id x",
		"--allow-principal User:CN=a,OU=b --producer --topic t --transactional-id x --resource-pattern-type prefixed",
		"--allow-principal User:* --deny-principal User:eve --deny-host 192.0.2.7 --operation DescribeConfigs --cluster --topic *",
		"--allow-principal User:bob --user-principal User:al --delegation-token d",
	} {
		added := ours(byBroker, "--add "+flags)
		want := ours(byBroker, "--list")
		probe.Equal(t, "what Kafka's tool reads after we add "+flags, theirs(byZooKeeper, "--list"), want)
		theirs(byBroker, "--remove --force "+flags)
		probe.Equal(t, "what is left after it removes through our broker", ours(byZooKeeper, "--list"), nil)

		probe.Equal(t, "what it prints on adding "+flags, theirs(byZooKeeper, "--add "+flags), added)
		probe.Equal(t, "what our broker then has", theirs(byBroker, "--list"), want)
		ours(byZooKeeper, "--remove --force "+flags)
		probe.Equal(t, "what is left after we remove", theirs(byZooKeeper, "--list"), nil)
	}
}

type dice struct{ *rand.Rand }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) name() string { return oneOf(d, "*", "a", "ab", "abc", "a:b", "b", "*a", "é") }

func (d dice) kind() kmsg.ACLResourceType {
	return oneOf(d, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeTransactionalId)
}

func (d dice) binding() acl.Binding {
	return acl.Binding{
		Resource: acl.Resource{Type: d.kind(), Pattern: oneOf(d, zkclient.ACLPatterns...), Name: d.name()},
		Entry: acl.Entry{
			Principal:  oneOf(d, "User:a", "User:a", "User:b", "User:*", "Group:*"),
			Host:       oneOf(d, "*", "*", "*", "192.0.2.1", "::1", "0:0:0:0:0:0:0:1"),
			Operation:  oneOf(d, kmsg.ACLOperationAll, kmsg.ACLOperationWrite, oneOf(d, zkclient.ACLOperations...), oneOf(d, zkclient.ACLOperations...)),
			Permission: oneOf(d, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny),
		},
	}
}

func (d dice) filter() acl.Filter {
	b := d.binding()
	return acl.Filter{
		Type: oneOf(d, b.Type, kmsg.ACLResourceTypeAny), Pattern: oneOf(d, b.Pattern, kmsg.ACLResourcePatternTypeAny, kmsg.ACLResourcePatternTypeMatch),
		Name: oneOf(d, &b.Name, &b.Name, nil), Principal: oneOf(d, &b.Principal, nil, nil), Host: oneOf(d, &b.Host, nil, nil),
		Operation: oneOf(d, b.Operation, kmsg.ACLOperationAny, kmsg.ACLOperationAny), Permission: oneOf(d, b.Permission, kmsg.ACLPermissionTypeAny),
	}
}

// counts returns how many ACLs match a filter in Kafka's authorizer and in ours.
func (o oracle) counts(a *acl.Authorizer, f acl.Filter) (theirs, ours string) {
	listings, err := a.Describe(f)
	probe.Must(o.t, err)
	count := 0
	for _, listing := range listings {
		count += len(listing.Entries)
	}
	word := func(value *string) string { return *cmp.Or(value, new("-")) }
	return o.ask("count", f.Type, f.Pattern, word(f.Name), word(f.Principal), word(f.Host), f.Operation, f.Permission), fmt.Sprint(count)
}

func TestKafkasAuthorizerAndOursAgree(t *testing.T) {
	kafka, zooKeeper := startOracle(t), zktest.Apache(t)
	logger, _ := logtest.NewNullLogger()
	answers := map[string]int{}
	for seed := range uint64(60) {
		d, connect := dice{rand.New(rand.NewPCG(seed, 0))}, fmt.Sprint(zooKeeper, "/", seed)
		session, err := client.ConnectZooKeeperCreating(t.Context(), connect)
		probe.Must(t, err)
		settings := conf.Authorizer{SuperUsers: []string{"User:root"}, AllowEveryoneIfNoACLFound: seed%3 == 0}
		ours := acl.NewAuthorizer(settings, logger)
		probe.Must(t, ours.CatchUp(t.Context(), session))
		kafka.ask("open", connect, settings.SuperUsers[0], settings.AllowEveryoneIfNoACLFound)

		// Each learns of the other's changes from the notices.
		for range seed / 2 {
			if b := d.binding(); d.IntN(2) == 0 {
				probe.Equal(t, "Kafka's outcome", kafka.ask("create", b.Type, b.Pattern, b.Name, b.Principal, b.Host, b.Operation, b.Permission), "ok")
			} else {
				probe.Must(t, ours.Create(t.Context(), session, []acl.Binding{b})[0])
			}
		}
		probe.Must(t, ours.CatchUp(t.Context(), session))
		probe.Eventually(t, "both have as many ACLs", func() bool {
			theirs, ours := kafka.counts(ours, acl.Everything)
			return theirs == ours
		})

		for range 300 {
			principal, address := oneOf(d, "User:a", "User:a", "User:a", "User:b", "Group:a", "User:root"), oneOf(d, "192.0.2.1", "192.0.2.2", "::1")
			who := security.Client{Principal: security.Principal(principal), Host: security.JavaHost(address)}
			operation := oneOf(d, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, oneOf(d, zkclient.ACLOperations[1:]...))
			kind, name := d.kind(), d.name()+oneOf(d, "", "", "/z")
			question := fmt.Sprintf("seed %d: whether %v may %v %v", seed, who, operation, kind)
			allows, allowsAny := kafka.ask("allows", principal, address, operation, kind, name), kafka.ask("allowsAny", principal, address, operation, kind)
			probe.Equal(t, question+" "+name, fmt.Sprint(ours.Allows(who, operation, kind, name)), allows)
			probe.Equal(t, question+" under any name", fmt.Sprint(ours.AllowsAny(who, operation, kind)), allowsAny)
			answers["allows "+allows]++
			answers["allowsAny "+allowsAny]++
			theirCount, ourCount := kafka.counts(ours, d.filter())
			probe.Equal(t, fmt.Sprintf("seed %d: the matches of a filter", seed), ourCount, theirCount)
		}
		session.Close()
	}
	t.Log(answers)
}
