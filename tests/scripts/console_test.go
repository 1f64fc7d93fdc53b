package scripts_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gregor/tests/internal/probe"
)

const (
	producer = "kafka-console-producer.sh"
	consumer = "kafka-console-consumer.sh"
)

// realText returns the source of Go's runtime, some 150,000 lines.
func realText(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	probe.Must(t, err)
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(root)), "src", "runtime", "*.go"))
	probe.Must(t, err)
	var text strings.Builder
	for _, file := range files {
		content, err := os.ReadFile(file)
		probe.Must(t, err)
		text.Write(content)
	}
	if text.Len() < 1<<20 {
		t.Fatalf("only %d bytes of text", text.Len())
	}
	return text.String()
}

func TestFromMakeRunEveryLineSurvivesKillAndRestart(t *testing.T) {
	builtBinary(t) // warms the build cache, so that make is quick
	in := clone(t)
	b, text := in.newBroker(), realText(t)
	running := in.make("run")
	running.Env = append(running.Env, b.environment()...)
	running.start().out.Await(t, "Broker 0 started")
	if got := b.tool("kafka-topics.sh", "--create", "--topic", "first", "--partitions", "3").start().wait().OK(t); got != "Created topic first.\n" {
		t.Errorf("got %q", got)
	}
	producing := b.tool(producer, "--topic", "first")
	producing.Stdin = strings.NewReader(text)
	producing.start().wait().OK(t)

	probe.Must(t, syscall.Kill(in.onlyPid(), syscall.SIGKILL))
	b.daemon(shipped).OK(t)
	in.onlyPid()
	running.wait()

	lines := slices.Collect(strings.Lines(text))
	out := b.tool(consumer, "--topic", "first", "--from-beginning", "--max-messages", fmt.Sprint(len(lines)),
		"--property", "print.partition=true").start().wait().OK(t)
	partitions := map[string][]string{}
	for line := range strings.Lines(out) {
		partition, value, _ := strings.Cut(line, "\t")
		partitions[partition] = append(partitions[partition], value)
	}
	var dealt [3][]string
	for i, line := range lines {
		dealt[i%3] = append(dealt[i%3], line)
	}
	for _, want := range dealt {
		found := false
		for _, got := range partitions {
			found = found || slices.Equal(got, want)
		}
		if !found {
			t.Errorf("no partition holds, in order, the %d lines from %q", len(want), want[0])
		}
	}
}

func TestConsoleToolsRideOutARestart(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	b.daemon(shipped).OK(t)
	consuming := b.tool(consumer, "--topic", "t", "--from-beginning", "--max-messages", "3").start()
	producing := b.tool(producer, "--topic", "t")
	typing, err := producing.StdinPipe()
	probe.Must(t, err)
	producing.start()

	fmt.Fprintln(typing, "before")
	consuming.out.Await(t, "before")
	probe.Must(t, syscall.Kill(in.onlyPid(), syscall.SIGKILL))
	consuming.err.Await(t, "retrying")
	fmt.Fprintln(typing, "during")
	producing.err.Await(t, "retrying")
	b.daemon(shipped).OK(t)
	fmt.Fprintln(typing, "after")
	typing.Close()

	producing.wait().OK(t)
	if got := consuming.wait().OK(t); got != "before\nduring\nafter\n" {
		t.Errorf("got %q", got)
	}
}

func TestConsumerEndsCleanly(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	b.daemon(shipped).OK(t)
	for topic, lines := range map[string]int{"idle": 1, "more-than-a-pipe-holds": 50_000} {
		producing := b.tool(producer, "--topic", topic)
		producing.Stdin = strings.NewReader(strings.Repeat("a line of text\n", lines))
		producing.start().wait().OK(t)

		for _, ending := range []string{"closed pipe", "Ctrl-C"} {
			j := b.tool(consumer, "--topic", topic, "--from-beginning")
			j.Stdout = nil
			pipe, err := j.StdoutPipe()
			probe.Must(t, err)
			j.start()
			_, err = bufio.NewReader(pipe).ReadString('\n')
			probe.Must(t, err)
			if ending == "Ctrl-C" {
				probe.Must(t, j.Process.Signal(syscall.SIGINT))
			} else {
				pipe.Close()
			}
			if result := j.wait(); result.Code != 0 || !strings.HasPrefix(result.Err, "Processed a total of ") || strings.Count(result.Err, "\n") != 1 {
				t.Errorf("%s on topic %s gave %+v", ending, topic, result)
			}
		}
	}
}
