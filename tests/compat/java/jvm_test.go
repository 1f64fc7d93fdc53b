//go:build compat

package java

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gregor/broker/security/securitytest"
	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

const (
	newest, lastOf3 = "4.4.0", "3.9.1"

	// patience bounds every wait, and allows for a JVM that starts on a crowded machine.
	patience = 4 * time.Minute
	jarCache = "../../../build/kafka"
)

// logger writes to standard error, and needs no file of settings.
var logger = apache.Artifact{Group: "org.slf4j", Name: "slf4j-simple", Version: "1.7.36"}

var otherLoggers = regexp.MustCompile(`^(logback|slf4j-reload4j|slf4j-log4j12)-`)

// software is a class path.
type software []string

func fetch(t *testing.T, artifacts ...apache.Artifact) software {
	t.Helper()
	jars, err := apache.Fetch(t.Context(), jarCache, t.Output(), append(artifacts, logger)...)
	probe.Must(t, err)
	all, err := filepath.Glob(filepath.Join(jars, "*.jar"))
	probe.Must(t, err)
	// Some bring a logger of their own, which would be silent or write among a program's results.
	return slices.DeleteFunc(all, func(jar string) bool {
		return otherLoggers.MatchString(filepath.Base(jar))
	})
}

func (s software) classPath() string { return strings.Join(s, string(os.PathListSeparator)) }

// with compiles files of testdata against the software, and adds them to it.
func (s software) with(t *testing.T, sources ...string) software {
	t.Helper()
	classes := t.TempDir()
	args := []string{"-proc:none", "-d", classes, "-cp", s.classPath()}
	for _, source := range sources {
		args = append(args, filepath.Join("testdata", source))
	}
	s.run(t, "com.sun.tools.javac.Main", args...)
	return append(software{classes}, s...)
}

func (s software) arguments(t *testing.T, class string, args []string) []string {
	return append([]string{
		"-Xmx384m", "-Djava.io.tmpdir=" + t.TempDir(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.showDateTime=true", "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
		"--add-opens=java.base/java.lang=ALL-UNNAMED", // for the oldest snappy
		"-cp", s.classPath(), class,
	}, args...)
}

// run returns the lines that a program prints, which must succeed.
func (s software) run(t *testing.T, class string, args ...string) []string {
	t.Helper()
	return s.feed(t, "", class, args...)
}

// feed is run for a program that reads its input.
func (s software) feed(t *testing.T, input, class string, args ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "java", append([]string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}, s.arguments(t, class, args)...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
	printed, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v, having printed:\n%s", class, args, err, tail(string(printed)))
	}
	return lines(string(printed))
}

// start runs a program until it is killed or the test ends.
func (s software) start(t *testing.T, class string, args ...string) *zktest.JVM {
	t.Helper()
	jvm, err := zktest.StartJVM(t, filepath.Join(t.TempDir(), "output"), s.arguments(t, class, args)...)
	probe.Must(t, err)
	t.Cleanup(func() { t.Logf("%s printed:\n%s", class, tail(jvm.Printed())) })
	return jvm
}

func kill(t *testing.T, jvm *zktest.JVM) {
	t.Helper()
	probe.Must(t, jvm.Kill())
	<-jvm.Exited
}

// await waits until a condition holds, or one of the programs that are to bring it about has ended.
// It asks seldom, since they need the cores.
func await(t *testing.T, what string, holds func() bool, programs ...*zktest.JVM) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		for _, jvm := range programs {
			select {
			case <-jvm.Exited:
				t.Fatalf("a program ended before %s", what)
			default:
			}
		}
	}
}

func writeFile(t *testing.T, content string) string {
	t.Helper()
	return securitytest.File(t, []byte(content))
}

// propertiesFile lets later settings beat earlier ones.
func propertiesFile(t *testing.T, settings ...probe.Settings) string {
	t.Helper()
	merged := probe.Settings{}
	for _, some := range settings {
		maps.Copy(merged, some)
	}
	var content strings.Builder
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		fmt.Fprintf(&content, "%s=%s\n", key, merged[key])
	}
	return writeFile(t, content.String())
}

func tail(output string) string { return output[max(0, len(output)-20_000):] }
