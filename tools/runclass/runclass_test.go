package runclass_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/cli/clitest"
	"gregor/tools/runclass"
)

// run has commands that print how they were called, and one that fails.
func run(t *testing.T, line string) clitest.Result {
	commands := []*cobra.Command{runclass.Command(), {Use: "topics", RunE: func(*cobra.Command, []string) error { return errors.New("it broke") }}}
	for _, name := range []string{"get-offsets", "server-start", "zookeeper-shell"} {
		commands = append(commands, &cobra.Command{Use: name, DisableFlagParsing: true, RunE: func(cmd *cobra.Command, args []string) error {
			return cli.Print(cmd, name+" "+strings.Join(args, " "))
		}})
	}
	var out, errs strings.Builder
	code := cli.Run(t.Context(), strings.Fields("run-class "+line), cli.Streams{Out: &out, Err: &errs}, commands...)
	return clitest.Result{Code: code, Out: out.String(), Err: errs.String()}
}

func TestClassesOfAnyReleaseRunTheirCommand(t *testing.T) {
	for line, want := range map[string]string{
		"kafka.tools.GetOffsetShell --time -1":         "get-offsets --time -1",
		"org.apache.kafka.tools.GetOffsetShell --help": "get-offsets --help",
		"GetOffsetShell": "get-offsets ",
		"-daemon -name kafkaServer -loggc kafka.Kafka file":      "server-start file -daemon",
		"org.apache.zookeeper.ZooKeeperMain -server h:1 ls -R /": "zookeeper-shell h:1 ls -R /",
	} {
		if got := run(t, line).OK(t); got != want {
			t.Errorf("%s ran %q", line, got)
		}
	}
}

func TestFailures(t *testing.T) {
	for line, want := range map[string]string{
		"":                                   "no class",
		"-name":                              "no class",
		"kafka.tools.JmxTool":                `"kafka.tools.JmxTool"`,
		"com.example.GetOffsetShell":         "no command stands for",
		"-Xmx1g kafka.Kafka":                 "no JVM",
		"-daemon kafka.tools.GetOffsetShell": "only for the servers",
		"kafka.admin.TopicCommand":           "gregor topics: it broke",
	} {
		run(t, line).Fails(t, want)
	}
}
