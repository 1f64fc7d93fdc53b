package scripts_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gregor/tests/internal/probe"
)

const echoProgram = `package main

import "os"

func main() {
	for _, arg := range append(os.Args[1:], os.Getenv("GREGOR_HOME")) {
		os.Stdout.WriteString(arg + "|")
	}
	os.Stdout.ReadFrom(os.Stdin)
}
`

// installSource returns a checkout whose binary is quick to build.
func installSource(t *testing.T, program string) *installation {
	in := installScripts(t)
	in.write("go.mod", "module gregor\n\ngo 1.26\n", 0o644)
	in.write("tools/gregor/main.go", program, 0o644)
	if _, err := os.Stat("/usr/local/go/bin/go"); err != nil {
		in.env = goEnvironment(t)
	}
	return in
}

func TestEveryScriptBuildsAtOnceThroughLinks(t *testing.T) {
	in := installSource(t, echoProgram)
	scripts, err := filepath.Glob(filepath.Join(checkout, "bin", "*.sh"))
	if err != nil || len(scripts) == 0 {
		t.Fatal(scripts, err)
	}
	links := t.TempDir()
	probe.Must(t, os.Symlink(in.path("bin"), filepath.Join(links, "bin")))
	jobs := map[string]*job{}
	for _, script := range scripts {
		name := filepath.Base(script)
		link := filepath.Join(links, "link to "+name)
		probe.Must(t, os.Symlink("bin/"+name, link))
		j := in.script(link, "a b", "", "*")
		j.Stdin = strings.NewReader("input")
		jobs[strings.TrimSuffix(strings.TrimPrefix(name, "kafka-"), ".sh")] = j.start()
	}
	for command, j := range jobs {
		if got, want := j.wait().OK(t), command+"|a b||*|"+in.home+"|input"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if drafts, _ := os.ReadDir(in.path("build")); len(drafts) > 2 { // the binary, and perhaps a home
		t.Errorf("build/ holds %v", drafts)
	}
}

func TestEveryScriptNamesARealCommand(t *testing.T) {
	in := install(t)
	scripts, err := os.ReadDir(in.path("bin"))
	probe.Must(t, err)
	in.env = []string{"PATH=/nowhere"}
	for _, script := range scripts {
		if out := in.run(script.Name(), "--help").OK(t); !strings.Contains(out, "Usage:") {
			t.Errorf("%s printed %q", script.Name(), out)
		}
	}
}

func TestFailedBuildIsExplained(t *testing.T) {
	installSource(t, "package main\nfunc main() { oops }").run("kafka-topics.sh").Fails(t, "oops", "build.log")
	installScripts(t).run("kafka-topics.sh").Fails(t, "no source")
}
