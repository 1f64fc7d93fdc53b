package cli_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
	"gregor/tools/cli/clitest"
)

func echoFlags() *cobra.Command {
	var (
		topic, codec string
		count        int16
		daemon       bool
		configs      []string
	)
	cmd := &cobra.Command{Use: "echo", Args: cli.MaxArgs(0), Run: func(cmd *cobra.Command, _ []string) {
		fmt.Fprintf(cmd.OutOrStdout(), "%s|%s|%d|%t|%s", topic, codec, count, daemon, configs)
	}}
	cmd.Flags().StringVar(&topic, "topic", "", "")
	cmd.Flags().StringVar(&codec, "codec", "", "")
	cmd.Flags().Lookup("codec").NoOptDefVal = "gzip"
	cli.IntFlag(cmd, &count, "partitions", 1, "")
	cmd.Flags().BoolVar(&daemon, "daemon", false, "")
	cmd.Flags().StringArrayVar(&configs, "config", nil, "")
	cli.Refuse(cmd, "group", "there are none")
	return cmd
}

func TestFlagsAreReadAsKafkaReadsThem(t *testing.T) {
	for args, want := range map[string]string{
		"-daemon -topic a":            "a||0|true|[]",
		"--partition 010":             "||10|false|[]",
		"--codec":                     "|gzip|0|false|[]",
		"--codec --topic=a":           "a|gzip|0|false|[]",
		"--codec lz4 --topic -daemon": "-daemon|lz4|0|false|[]",
		"--config a=1,2 --config=b=":  "||0|false|[a=1,2 b=]",
	} {
		if got := clitest.Run(t, echoFlags(), "", strings.Fields(args)...).OK(t); got != want {
			t.Errorf("%s gave %s, want %s", args, got, want)
		}
	}
}

func TestMistypedFlagsAreRefused(t *testing.T) {
	for args, want := range map[string]string{
		"--nope":              `unknown flag "--nope"`,
		"--co x":              "--codec or --config",
		"--topic":             "needs a value",
		"--topic --daemon":    "needs a value",
		"--topic a --topic b": "twice",
		"--partitions 0":      "1 or more",
		"--partitions 0x10":   "whole number",
		"--partitions 65537":  "too large",
		"--group g":           "there are none",
		"–topic a":            `\u2013topic`,
	} {
		t.Run(args, func(t *testing.T) { clitest.Run(t, echoFlags(), "", strings.Fields(args)...).Fails(t, want) })
	}
}

func TestFailureIsOneLineWhateverItQuotes(t *testing.T) {
	cmd := &cobra.Command{Use: "fail", RunE: func(*cobra.Command, []string) error {
		return errors.Join(errors.New("one\x1b[2J\r"), errors.New("two"))
	}}
	clitest.Run(t, cmd, "").Fails(t, `gregor fail: one\x1b[2J\r; two`)
}

func TestPropertiesComeFromTheInstallationAndFlagsWin(t *testing.T) {
	home := t.TempDir()
	t.Setenv("GREGOR_HOME", home)
	if err := os.WriteFile(filepath.Join(home, "p"), []byte("\ufeffa=1\r\nb: True \r\nwait=9223372036854775807\r\nspare=x"), 0o644); err != nil {
		t.Fatal(err)
	}
	result := clitest.Run(t, &cobra.Command{Use: "read", RunE: func(cmd *cobra.Command, _ []string) error {
		p, err := cli.LoadProperties("p", "property", []string{"a=2", "separator== "})
		if err != nil {
			return err
		}
		cmd.Printf("%d %t %v %q", p.Int("a", 0, 0, 9), p.Bool("b", false), p.Millis("wait", 0, 0, time.Hour), p.String("separator", ""))
		return p.Check(cmd)
	}}, "")
	if got, want := result.OK(t), `2 true 1h0m0s "= "`; got != want || !strings.Contains(result.Err, `no effect: ["spare"]`) {
		t.Errorf("got %s and %q, want %s and a warning", got, result.Err, want)
	}
}

func TestTopicPattern(t *testing.T) {
	pattern, err := cli.TopicPattern("topic", ` 'a, logs-.*' `)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"a": true, "logs-1": true, "ab": false, "old-logs-1": false} {
		if pattern.MatchString(name) != want {
			t.Errorf("%s matches: %t", name, !want)
		}
	}
	for _, bad := range []string{"*", "a)(b", `\Qa`} {
		if _, err := cli.TopicPattern("topic", bad); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}
