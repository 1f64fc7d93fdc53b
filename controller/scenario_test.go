package controller

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gregor/protocol"
	"gregor/zkclient"
)

var rewrite = flag.Bool("rewrite", false, "regenerate the output in testdata/*.txt")

// TestScenarios runs the scripts in testdata. A command starts in the first column,
// and what the machine does about it is indented below.
//
// These change ZooKeeper and the brokers, unnoticed by the controller:
//
//	up ID...                           register brokers, anew if they are registered
//	down ID...                         remove registrations
//	topic NAME 1,2 2,1...              write a topic and its partitions' replicas
//	old-topic NAME 1,2 2,1...          the same without an id, as Kafka 0.11 does
//	grows NAME                         let a topic gain replicas as brokers join
//	remove-topic NAME                  remove a topic with its states
//	state NAME-0 LEADER EPOCH 1,2      write a state, as Kafka does
//	isr NAME-0 EPOCH 1,2               write an ISR as the leader of that epoch does, if it still can
//	remove-state NAME-0                delete a state
//	remove-partition NAME-0            delete a state and its parent
//	unreadable NAME-0, unwritable NAME-0, repair NAME-0   with -1 for the topic's own znode
//	allow-unclean NAME, min-isr NAME N
//	log NAME-0 ID CONDITION EPOCH END  set a log: intact, unclean or lost; it starts intact and empty
//	fail-disk ID, repair-disk ID
//	slow ID                            hold back a broker's replies
//	lose-reply                         to the next write of states
//	crash-after N                      replace the controller after so many more writes
//
// These run the controller:
//
//	elect                              start a new one
//	notice brokers, notice configs, notice topics NAME..., notice isr NAME-0, notice disks ID
//	prompt ID                          let a slow broker's replies through
//	wait TICKS
//	shut-down ID [EPOCH]
//	preferred [NAME-0...], unclean [NAME-0...], rebalance
//	reassign NAME-0 1,2, cancel NAME-0
//	list NAME-0 1,2                    add to /admin/reassign_partitions
//	delete NAME
//	hide-topic NAME                    take a topic's znode away until the next notice of it
//
// A leading "quietly" leaves out the output, and "briefly" the requests to brokers.
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(file)
			check(t, err)
			got := play(t, string(script))
			if *rewrite {
				check(t, os.WriteFile(file, []byte(got), 0o644))
			} else if got != string(script) {
				t.Errorf("the output differs; run with -rewrite and read the diff. Got:\n%s", got)
			}
		})
	}
}

func play(t *testing.T, script string) string {
	w := newWorld()
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		command, quietly := strings.CutPrefix(line, "quietly ")
		command, briefly := strings.CutPrefix(command, "briefly ")
		if words := strings.Fields(command); len(words) > 0 && words[0] != "#" {
			w.transcript.Reset()
			check(t, w.command(t, words[0], words[1:]))
			for noted := range strings.Lines(w.transcript.String()) {
				if !quietly && (!briefly || !strings.HasPrefix(noted, "  to ")) {
					out.WriteString(noted)
				}
			}
		}
	}
	return out.String()
}

// arguments are the words that follow a command.
type arguments struct {
	t     *testing.T
	words []string
}

// numbers reads the words from the given one on.
func (a arguments) numbers(from int) (all []int32) {
	for text := range strings.SplitSeq(strings.Join(a.words[from:], ","), ",") {
		n, err := strconv.ParseInt(text, 10, 32)
		check(a.t, err)
		all = append(all, int32(n))
	}
	return all
}

func (a arguments) word(i int) arguments { return arguments{a.t, a.words[i : i+1]} }

func (a arguments) partition(i int) zkclient.TopicPartition {
	topic, index, _ := strings.Cut(a.words[i], "-")
	return zkclient.TopicPartition{Topic: topic, Partition: arguments{a.t, []string{index}}.numbers(0)[0]}
}

func (a arguments) partitions(from int) (all []zkclient.TopicPartition) {
	for i := from; i < len(a.words); i++ {
		all = append(all, a.partition(i))
	}
	return all
}

func (w *world) command(t *testing.T, verb string, words []string) error {
	args := arguments{t, words}
	if verb == "elect" {
		return w.elect()
	}
	if verb == "wait" {
		return w.wait(args.numbers(0)[0])
	}
	if e := w.event(verb, args); e != nil {
		return w.tell(e)
	}
	return w.change(verb, args)
}

func (w *world) event(verb string, args arguments) event {
	if verb == "notice" {
		verb, args.words = "notice "+args.words[0], args.words[1:]
	}
	switch verb {
	case "notice brokers":
		return brokersChanged{w.liveBrokers()}
	case "notice configs":
		return configsChanged{}
	case "notice topics":
		return w.readTopics(args.words...)
	case "notice isr":
		return isrsChanged{args.partitions(0)}
	case "notice disks":
		return logDirsChanged{args.numbers(0)}
	case "prompt":
		w.host(args.numbers(0)[0]).slow = false
		return brokersReplied{}
	case "shut-down":
		n := args.numbers(0)
		if len(n) > 1 {
			return shutdownRequested{n[0], int64(n[1])}
		}
		return shutdownRequested{n[0], w.brokers[n[0]].Epoch}
	case "preferred":
		return electionRequested{PreferredElection, args.partitions(0)}
	case "unclean":
		return electionRequested{UncleanElection, args.partitions(0)}
	case "hide-topic":
		return topicsChanged{gone: args.words}
	case "rebalance":
		return rebalanceDue{}
	case "reassign":
		return reassignmentRequested{zkclient.Targets{args.partition(0): args.numbers(1)}}
	case "cancel":
		return reassignmentRequested{zkclient.Targets{args.partition(0): nil}}
	case "list":
		w.listed[args.partition(0)] = args.numbers(1)
		return reassignmentsListed{maps.Clone(w.listed)}
	case "delete":
		return w.removeTopic(args.words[0])
	}
	return nil
}

func (w *world) change(verb string, args arguments) error {
	name := strings.Join(args.words[:min(1, len(args.words))], "")
	switch verb {
	case "up":
		for _, id := range args.numbers(0) {
			w.register(id)
		}
	case "down":
		for _, id := range args.numbers(0) {
			delete(w.brokers, id)
		}
	case "topic", "old-topic":
		var replicas [][]int32
		for i := range args.words[1:] {
			replicas = append(replicas, args.word(i+1).numbers(0))
		}
		w.putTopic(name, replicas, verb == "topic")
	case "grows":
		topic := w.topics[name]
		topic.Grows = true
		w.topics[name] = topic
	case "remove-topic":
		w.removeTopic(name)
	case "state":
		n := args.numbers(1)
		w.putState(args.partition(0), zkclient.PartitionState{Leader: n[0], LeaderEpoch: n[1], ISR: n[2:]})
	case "isr":
		n := args.numbers(1)
		if !w.land(w.propose(args.partition(0), n[0], n[1:])) {
			w.note("superseded")
		}
	case "remove-state", "remove-partition":
		w.begun[args.partition(0)] = verb == "remove-state"
		delete(w.states, args.partition(0))
	case "unreadable", "unwritable", "repair":
		w.unreadable[args.partition(0)], w.unwritable[args.partition(0)] = verb == "unreadable", verb == "unwritable"
	case "allow-unclean":
		w.policies[name] = policy{minISR: w.policies[name].minISR, unclean: true}
	case "min-isr":
		w.policies[name] = policy{minISR: int(args.numbers(1)[0]), unclean: w.policies[name].unclean}
	case "log":
		n := args.numbers(3)
		*w.host(args.word(1).numbers(0)[0]).log(w.idOf(args.partition(0))) = replicaLog{
			condition: protocol.LogCondition(slices.Index(conditionNames, args.words[2])), epochs: slices.Repeat(n[:1], int(n[1])),
		}
	case "fail-disk", "repair-disk":
		w.host(args.numbers(0)[0]).failed = verb == "fail-disk"
	case "slow":
		w.host(args.numbers(0)[0]).slow = true
	case "lose-reply":
		w.loseNextReply = true
	case "crash-after":
		w.lifespan = int(args.numbers(0)[0])
	default:
		return fmt.Errorf("unknown command %q", verb)
	}
	return nil
}
