package admin

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/tools/brokers"
	"gregor/tools/cli/clitest"
	"gregor/tools/configs"
	"gregor/tools/election"
	"gregor/tools/reassign"
	logends "gregor/tools/records"
	"gregor/tools/topics"
	"gregor/zkclient/zktest"
)

var commands = map[string]func() *cobra.Command{
	"topics": topics.Command, "configs": configs.Command,
	"reassign-partitions": reassign.Command, "rebalance": reassign.RebalanceCommand, "drain": reassign.DrainCommand,
	"leader-election": election.Command, "preferred-replica-election": election.PreferredCommand,
	"get-offsets": logends.OffsetsCommand, "delete-records": logends.DeleteCommand,
	"log-dirs": brokers.LogDirsCommand, "broker-api-versions": brokers.VersionsCommand,
}

var argument = regexp.MustCompile(`'[^']*'|\S+`)

// startTool starts a command line in which $Z and $B name the cluster, $ADDR is a broker and $DIR holds the files.
func (c *cluster) startTool(line string) *clitest.Running {
	variables := map[string]string{"Z": "--zookeeper=" + c.ZooKeeper(), "B": "--bootstrap-server=" + c.Addrs()[0], "ADDR": c.Addrs()[0], "DIR": c.dir}
	args := argument.FindAllString(line, -1)
	for i, arg := range args {
		args[i] = os.Expand(strings.Trim(arg, "'"), func(name string) string { return variables[name] })
	}
	return clitest.Start(c.t, commands[args[0]](), strings.NewReader(""), args[1:]...)
}

func (c *cluster) tool(line string) clitest.Result {
	c.t.Helper()
	return c.startTool(line).Wait(c.t)
}

func (c *cluster) save(name, content string) {
	c.t.Helper()
	probe.Must(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o644))
}

// TestTranscripts plays each file of testdata on a cluster of three. Its lines are:
//
//	$ COMMAND          followed by its output, in which … is any text within a line, and alone any lines
//	~ COMMAND          the same, for one that is repeated until the cluster has caught up
//	! TEXT             the command above fails, with this on standard error
//	> file NAME TEXT   writes a file
//	> fill TOPIC       writes 20 records to partition 0
//	> stop ID, > start ID
//	# a comment
//
// A ¶ keeps white space at the end of a line of output.
func TestTranscripts(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) { start(t, 3, probe.Settings{"offsets.topic.num.partitions": "1"}).playFile(file) })
	}
}

func TestToolsOnApacheZooKeeper(t *testing.T) {
	t.Parallel()
	zooKeeper := zktest.Apache(t)
	for _, name := range []string{"configs", "configs-clients", "reassign-zookeeper"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			connect(t, brokertest.Start(t, brokertest.Options{Brokers: 3, ZooKeeper: zooKeeper + "/" + name})).playFile("testdata/" + name + ".txt")
		})
	}
}

func (c *cluster) playFile(file string) {
	content, err := os.ReadFile(file)
	probe.Must(c.t, err)
	starts := append(regexp.MustCompile(`(?m)^[$~>#] `).FindAllIndex(content, -1), []int{len(content)})
	for i := range len(starts) - 1 {
		c.play(strings.TrimRight(string(content[starts[i][0]:starts[i+1][0]]), "\n"))
	}
}

func (c *cluster) play(step string) {
	lines := strings.Split(step, "\n")
	switch mark, line := lines[0][0], lines[0][2:]; mark {
	case '>':
		c.direct(line)
	case '$', '~':
		var failure []string
		pattern := "^"
		for _, want := range lines[1:] {
			if words, fails := strings.CutPrefix(want, "! "); fails {
				failure = append(failure, words)
			} else if want == "…" {
				pattern += `(?s:.*)`
			} else {
				pattern += strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(want, "¶")), "…", ".*") + "\n"
			}
		}
		output := regexp.MustCompile(pattern + "$")
		var got clitest.Result
		passed := false
		defer func() {
			if !passed {
				c.t.Errorf("%s\n--- gave exit code %d and\n%s%s", step, got.Code, got.Out, got.Err)
			}
		}()
		probe.Eventually(c.t, line, func() bool {
			got = c.tool(line)
			passed = output.MatchString(got.Out) && (got.Code != 0) == (failure != nil)
			return passed || mark == '$'
		})
		if passed && failure != nil {
			got.Fails(c.t, failure...)
		}
	}
}

func (c *cluster) direct(line string) {
	verb, rest, _ := strings.Cut(line, " ")
	id, _ := strconv.Atoi(rest)
	switch verb {
	case "file":
		name, content, _ := strings.Cut(rest, " ")
		c.save(name, content)
	case "fill":
		c.fill(rest)
	case "stop":
		c.Stop(int32(id))
		c.awaitAgreementOnBrokers()
	case "start":
		c.Restart(int32(id))
		c.awaitAgreementOnBrokers()
	default:
		c.t.Fatalf("unknown step %q", line)
	}
}

// awaitAgreementOnBrokers waits until each registered broker lists as many as there are.
func (c *cluster) awaitAgreementOnBrokers() {
	registered, err := c.Session().Brokers(c.ctx)
	probe.Must(c.t, err)
	for _, broker := range registered {
		conn := c.dial(broker.ID)
		probe.Eventually(c.t, "the brokers agree", func() bool {
			return len(probe.Ask[*kmsg.MetadataResponse](conn, 1, kmsg.NewPtrMetadataRequest()).Brokers) == len(registered)
		})
	}
}
