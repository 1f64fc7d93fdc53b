package scripts_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"gregor/tests/internal/probe"
)

func TestGroupCommitsWhatAPipeTook(t *testing.T) {
	in := install(t)
	b := in.newBroker()
	b.daemon(shipped, "--override", "group.initial.rebalance.delay.ms=0", "--override", "offsets.topic.num.partitions=1").OK(t)
	const total = 5000
	line := strings.Repeat("x", 300) + "\n" // so that one poll is more than a pipe holds
	producing := b.tool(producer, "--topic", "t")
	producing.Stdin = strings.NewReader(strings.Repeat(line, total))
	producing.start().wait().OK(t)

	for group, where := range map[string][]string{"new": {"--bootstrap-server", b.addr}, "old": {"--zookeeper", b.zooKeeper}} {
		// consume reads one line, and then leaves the pipe to fill.
		consume := func() (*job, *os.File, io.Reader) {
			j := in.script(consumer, append(where, "--topic", "t", "--from-beginning", "--group", group)...)
			pipe, out, err := os.Pipe()
			probe.Must(t, err)
			t.Cleanup(func() { pipe.Close() })
			j.Stdout = out
			j.start()
			out.Close()
			buffered := bufio.NewReader(pipe)
			_, err = buffered.Peek(1)
			probe.Must(t, err)
			return j, pipe, buffered
		}
		processed := func(j *job) (count int) {
			result := j.wait()
			if _, err := fmt.Sscanf(result.Err, "Processed a total of %d messages\n", &count); err != nil || result.Code != 0 {
				t.Fatalf("group %s: got %+v", group, result)
			}
			return count
		}
		isAt := func(offset int) {
			t.Helper()
			out := in.script("kafka-consumer-offset-checker.sh", "--zookeeper", b.zooKeeper, "--group", group).start().wait().OK(t)
			if want := fmt.Sprint(group, " t 0 ", offset, total, total-offset, " none"); !strings.HasSuffix(strings.Join(strings.Fields(out), " "), want) {
				t.Errorf("got %q, want %q", out, want)
			}
		}

		j, _, printed := consume()
		probe.Must(t, j.Process.Signal(syscall.SIGINT))
		interrupted := processed(j)
		text, err := io.ReadAll(printed)
		probe.Must(t, err)
		if string(text) != strings.Repeat(line, interrupted) {
			t.Errorf("group %s: %d records were counted, and the pipe holds %d bytes", group, interrupted, len(text))
		}
		isAt(interrupted)

		j, pipe, _ := consume()
		pipe.Close()
		isAt(interrupted + processed(j))

		if got := in.script("kafka-consumer-groups.sh", append(where, "--list")...).start().wait().OK(t); got != group+"\n" {
			t.Errorf("got %q", got)
		}
	}
	if got := b.tool("kafka-transactions.sh", "list", "--json").start().wait().OK(t); got != "[]\n" {
		t.Errorf("got %q", got)
	}
}
