package controller

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"gregor/zkclient"
)

var rewrite = flag.Bool("rewrite", false, "regenerate the output in testdata/*.txt")

// TestScenarios runs the scripts in testdata. A command starts in the first column,
// and what the machine does about it is indented below.
//
// These change ZooKeeper, unnoticed by the controller:
//
//	up ID...                           register brokers, anew if they are registered
//	down ID...                         remove registrations
//	topic NAME 1,2 2,1...              write a topic and its partitions' replicas
//	old-topic NAME 1,2 2,1...          the same without an id, as Kafka 0.11 does
//	remove-topic NAME                  delete a topic with its states
//	state NAME-0 LEADER EPOCH 1,2      write a state
//	remove-state NAME-0                delete a state
//	unreadable NAME-0, unwritable NAME-0, repair NAME-0
//	allow-unclean NAME
//	lose-reply                         to the next write of states
//
// These run the controller:
//
//	elect                              start a new one
//	notice brokers, notice configs, notice topics NAME...
//
// A leading "quietly" leaves out the output.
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
		if words := strings.Fields(command); len(words) > 0 && words[0] != "#" {
			w.transcript.Reset()
			check(t, w.command(t, words[0], words[1:]))
			if !quietly {
				out.WriteString(w.transcript.String())
			}
		}
	}
	return out.String()
}

func (w *world) command(t *testing.T, verb string, args []string) error {
	numbers := func(texts ...string) (all []int32) {
		for text := range strings.SplitSeq(strings.Join(texts, ","), ",") {
			n, err := strconv.ParseInt(text, 10, 32)
			check(t, err)
			all = append(all, int32(n))
		}
		return all
	}
	partition := func() zkclient.TopicPartition {
		topic, index, _ := strings.Cut(args[0], "-")
		return zkclient.TopicPartition{Topic: topic, Partition: numbers(index)[0]}
	}
	switch verb {
	case "up":
		for _, id := range numbers(args...) {
			w.register(id)
		}
	case "down":
		for _, id := range numbers(args...) {
			delete(w.brokers, id)
		}
	case "topic", "old-topic":
		var replicas [][]int32
		for _, list := range args[1:] {
			replicas = append(replicas, numbers(list))
		}
		w.putTopic(args[0], replicas, verb == "topic")
	case "remove-topic":
		delete(w.topics, args[0])
		maps.DeleteFunc(w.states, func(p zkclient.TopicPartition, _ zkclient.PartitionState) bool { return p.Topic == args[0] })
	case "state":
		n := numbers(args[1:]...)
		w.putState(partition(), zkclient.PartitionState{Leader: n[0], LeaderEpoch: n[1], ISR: n[2:]})
	case "remove-state":
		delete(w.states, partition())
	case "unreadable", "unwritable", "repair":
		w.unreadable[partition()], w.unwritable[partition()] = verb == "unreadable", verb == "unwritable"
	case "allow-unclean":
		w.unclean[args[0]] = true
	case "lose-reply":
		w.loseNextReply = true
	case "elect":
		return w.elect()
	case "notice":
		return w.tell(map[string]event{
			"brokers": brokersChanged{w.liveBrokers()}, "configs": configsChanged{}, "topics": w.readTopics(args[1:]...),
		}[args[0]])
	default:
		return fmt.Errorf("unknown command %q", verb)
	}
	return nil
}
