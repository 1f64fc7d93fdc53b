package zktest

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
)

// untilStdinCloses runs its arguments and kills its process group when
// stdin closes, which happens however the test process ends.
const untilStdinCloses = `exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@"`

// JVM is a Java process that does not outlive its test.
type JVM struct {
	*os.Process
	Exited <-chan struct{}
	output string
}

// StartJVM runs java, tuned to start quickly, with its output in a file.
func StartJVM(t testing.TB, outputFile string, args ...string) (*JVM, error) {
	output, err := os.Create(outputFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command("sh", slices.Concat([]string{"-c", untilStdinCloses, "sh", "java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"}, args)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Stdout, cmd.Stderr = output, output
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // Being killed is its normal end.
	}()
	t.Cleanup(func() {
		_ = stdin.Close()
		<-exited
	})
	return &JVM{cmd.Process, exited, outputFile}, nil
}

// Printed returns its output so far.
func (jvm *JVM) Printed() string {
	printed, _ := os.ReadFile(jvm.output)
	return string(printed)
}
