package scripts_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/tools/cli/clitest"
	"gregor/zkclient/zktest"
)

const runClass = "kafka-run-class.sh"

func TestAMirrorKilledAgainAndAgainLosesNothing(t *testing.T) {
	t.Parallel()
	in := install(t)
	start := func() broker {
		settings := map[string]string{"group.initial.rebalance.delay.ms": "0", "offsets.topic.num.partitions": "1", "log.flush.on.ack": "false"}
		return broker{in: in, addr: brokertest.Start(t, brokertest.Options{Settings: settings}).Addrs()[0]}
	}
	source, target := start(), start()
	// A static member takes its own place again at once, and small batches keep it busy.
	in.write("source.properties", "bootstrap.servers="+source.addr+"\ngroup.id=mirror\ngroup.instance.id=one\n", 0o644)
	in.write("target.properties", "bootstrap.servers="+target.addr+"\nmax.request.size=200\n", 0o644)
	end := func() int {
		out := target.tool("kafka-get-offsets.sh", "--topic", "t").start().wait().Out
		offset, _ := strconv.Atoi(strings.TrimSpace(strings.TrimPrefix(out, "t:0:")))
		return offset
	}
	mirror := func() *job {
		return in.script("kafka-mirror-maker.sh", "--consumer.config", "source.properties", "--producer.config", "target.properties",
			"--whitelist", "t", "--offset.commit.interval.ms", "5").start()
	}

	const rounds, each = 3, 20_000
	var lines []string
	for range rounds {
		for range each {
			lines = append(lines, fmt.Sprintln(len(lines)))
		}
		producing := source.tool(producer, "--topic", "t")
		producing.Stdin = strings.NewReader(strings.Join(lines[len(lines)-each:], ""))
		producing.start().wait().OK(t)
		before, running := end(), mirror()
		clitest.Eventually(t, "some records", func() bool { return end() > before+500 })
		probe.Must(t, running.Process.Kill())
		running.wait()
	}
	running, reading := mirror(), target.tool(consumer, "--topic", "t", "--from-beginning").start()
	reading.out.Await(t, "\n"+lines[len(lines)-1])
	for _, j := range []*job{running, reading} {
		probe.Must(t, j.Process.Signal(syscall.SIGTERM))
		j.wait()
	}

	// What was copied after the last commit comes again.
	seen := map[string]bool{}
	firsts := slices.DeleteFunc(slices.Collect(strings.Lines(reading.out.String())), func(line string) bool {
		repeat := seen[line]
		seen[line] = true
		return repeat
	})
	if !slices.Equal(firsts, lines) {
		t.Errorf("the target has %d of %d lines, or has them out of order", len(firsts), len(lines))
	}
}

func TestRunClassStartsABrokerAndEveryListedClassHasItsCommand(t *testing.T) {
	t.Parallel()
	in := install(t)
	b := in.newBroker()
	in.env = b.environment()
	in.run(runClass, "-daemon", "-name", "kafkaServer", "-loggc", "kafka.Kafka", "config/server.properties").OK(t)
	in.run("kafka-producer-perf-test.sh", "--topic", "t", "--num-records", "3", "--record-size", "5", "--throughput", "-1", "--producer-props", "bootstrap.servers="+b.addr).OK(t)
	for want, line := range map[string]string{
		"t:0:3\n":      runClass + " kafka.tools.GetOffsetShell --broker-list " + b.addr + " --topic t --time -1",
		"\n[0]\n":      "zookeeper-shell.sh " + b.zooKeeper + " ls /brokers/ids",
		"on 3 records": "kafka-replica-verification.sh --once --broker-list " + b.addr,
		"Healthy":      "gregor health --bootstrap-server " + b.addr,
	} {
		if words := strings.Fields(line); !strings.Contains(in.run(words[0], words[1:]...).OK(t), want) {
			t.Errorf("%s does not print %q", line, want)
		}
	}
	if out := in.run(runClass, "kafka.tools.DumpLogSegments", "--deep-iteration", "--files", in.path("data/t-0/00000000000000000000.log")).OK(t); strings.Count(out, "valuesize: 5") != 3 {
		t.Errorf("the dump is %q", out)
	}

	classes := 0
	for line := range strings.Lines(in.run(runClass, "--help").OK(t)) {
		if words := strings.Fields(line); len(words) == 2 && strings.HasPrefix(line, "  ") {
			if classes++; !strings.Contains(in.run(runClass, words[0], "--help").OK(t), "gregor "+words[1]) {
				t.Errorf("%s does not run %s", words[0], words[1])
			}
		}
	}
	if classes == 0 {
		t.Error("no class is listed")
	}
}

func TestCompletionCoversTheScripts(t *testing.T) {
	t.Parallel()
	in := install(t)
	for shell, binding := range map[string]string{
		"bash": "-F __start_gregor kafka-topics.sh\n", "zsh": "compdef _gregor kafka-topics.sh\n", "fish": "complete -k -c kafka-topics.sh ",
	} {
		if !strings.Contains(in.run("gregor", "completion", shell).OK(t), binding) {
			t.Errorf("%s has no %q", shell, binding)
		}
	}
	in.run("gregor", "completion", "csh").Fails(t, "bash, zsh or fish")

	bash, err := exec.LookPath("bash")
	if err != nil {
		zktest.Missing(t, "bash")
	}
	// The one function that is needed of bash-completion is supplied here.
	const pressTab = `_get_comp_words_by_ref() { words=("${COMP_WORDS[@]}") cword=$COMP_CWORD cur=${COMP_WORDS[COMP_CWORD]}; }
		PATH=$1:$PATH; shift; eval "$(gregor completion bash)"
		COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); set -- $(complete -p "$1"); "${@: -2:1}"; echo "${COMPREPLY[@]}"`
	for typed, want := range map[string]string{"gregor mirr": "mirror-maker\n", "kafka-dump-log.sh --deep": "--deep-iteration\n"} {
		if got := in.run(bash, append([]string{"-c", pressTab, "bash", in.path("bin")}, strings.Fields(typed)...)...).OK(t); got != want {
			t.Errorf("%q is completed as %q", typed, got)
		}
	}
}
