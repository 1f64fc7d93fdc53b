package group

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gregor/protocol"
)

var rewrite = flag.Bool("rewrite", false, "regenerate the output in testdata/*.txt")

// TestScenarios runs the scripts in testdata. A command starts in the first column, and what the
// machine does about it is indented below. Sessions last 10s and rebalances 30s unless a join says otherwise.
//
//	join CLIENT [v4] [instance=ID] [type=T] [protocols=A,B:METADATA] [session=D] [rebalance=D]
//	sync CLIENT                  a leader assigns MEMBER/GENERATION to each member that it was told of
//	heartbeat CLIENT, commit CLIENT, commit-in-transaction CLIENT, leave CLIENT, hang-up CLIENT
//	remove INSTANCE              as an administrator does
//	form CLIENT...               make a stable group of these, without output
//	wait DURATION, describe, fail-over
//	delay DURATION, max-size N, store fails, store works
func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txt"), func(t *testing.T) {
			script, err := os.ReadFile(file)
			check(t, err)
			w := newWorld()
			for line := range strings.Lines(string(script)) {
				if strings.HasPrefix(line, " ") {
					continue
				}
				if w.transcript.WriteString(line); line[0] != '#' && line[0] != '\n' {
					w.command(t, strings.Fields(line))
					w.deliver()
				}
			}
			if got := w.transcript.String(); *rewrite {
				check(t, os.WriteFile(file, []byte(got), 0o644))
			} else if got != string(script) {
				t.Errorf("the output differs; run with -rewrite and read the diff. Got:\n%s", got)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func duration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	check(t, err)
	return d
}

func (w *world) command(t *testing.T, words []string) {
	outcome := func(err error) { w.say("%v", protocol.CodeOf(err)) }
	switch words[0] {
	case "join":
		w.sendJoin(w.client(words[1]).with(t, words[2:]))
	case "sync":
		w.sendSync(w.client(words[1]))
	case "heartbeat":
		outcome(w.heartbeat(w.client(words[1]).claim()))
	case "commit", "commit-in-transaction":
		outcome(w.admitCommit(w.client(words[1]).claim(), words[0] != "commit"))
	case "leave":
		outcome(w.leave(w.client(words[1]).Identity))
	case "remove":
		outcome(w.leave(Identity{InstanceID: &words[1]}))
	case "hang-up":
		w.hangUp(w.client(words[1]))
	case "form":
		w.form(words[1:]...)
	case "wait":
		w.wait(duration(t, words[1]))
	case "describe":
		d := w.describe()
		w.say("%s %v", d.State, ids(d.Members))
	case "fail-over":
		check(t, w.failOver())
	case "delay":
		w.settings.InitialRebalanceDelay = duration(t, words[1])
	case "max-size":
		size, err := strconv.Atoi(words[1])
		check(t, err)
		w.settings.MaxSize = size
	case "store":
		w.storeFails = words[1] == "fails"
	default:
		t.Fatalf("no such command: %v", words)
	}
}

func (c *client) with(t *testing.T, options []string) *client {
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "v4":
			c.TakesMemberID = true
		case "instance":
			c.InstanceID = &value
		case "type":
			c.ProtocolType = value
		case "session":
			c.SessionTimeout = duration(t, value)
		case "rebalance":
			c.RebalanceTimeout = duration(t, value)
		case "protocols":
			c.Protocols = nil
			for text := range strings.SplitSeq(value, ",") {
				name, metadata, _ := strings.Cut(text, ":")
				c.Protocols = append(c.Protocols, Protocol{name, []byte(metadata)})
			}
		default:
			t.Fatalf("no such option: %s", option)
		}
	}
	return c
}

// form takes a name that begins with "static" for a static member's instance id.
func (w *world) form(names ...string) {
	said := w.transcript.String()
	for _, name := range append(names[:len(names):len(names)], names[0]) {
		if strings.HasPrefix(name, "static") {
			w.client(name).InstanceID = &name
		}
		w.sendJoin(w.client(name))
		w.deliver()
	}
	for _, name := range names {
		w.sendSync(w.client(name))
		w.deliver()
	}
	w.transcript.Reset()
	w.transcript.WriteString(said)
}
