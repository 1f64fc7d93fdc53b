package clients_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

// kcat stands for librdkafka, and so for most clients outside Java and Go.
var kcat = client{name: "kcat", format: 2, lastCodec: probe.Zstd, stampsItself: true, write: kcatWrite, read: kcatRead}

func runKcat(t *testing.T, input io.Reader, addr, topic string, args ...string) *bytes.Buffer {
	t.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		zktest.Missing(t, "kcat")
	}
	ctx, cancel := context.WithTimeout(t.Context(), probe.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "kcat", append([]string{"-b", addr, "-t", topic, "-p", "0"}, args...)...)
	var out, complaints bytes.Buffer
	cmd.Env = []string{"HOME=" + t.TempDir()} // keeps the user's kcat.conf out
	cmd.Stdin, cmd.Stdout, cmd.Stderr = input, &out, &complaints
	if err := cmd.Run(); err != nil {
		t.Fatalf("kcat: %v: %s", err, &complaints)
	}
	return &out
}

// kcatWrite gives every record the first one's headers, as kcat can do no other.
func kcatWrite(t *testing.T, addr, topic string, codec probe.Codec, records []probe.Record) {
	const keyEnd, recordEnd = "\x1f", "\x1e"
	args := []string{"-P", "-Z", "-K", keyEnd, "-D", recordEnd, "-X", "enable.idempotence=true"}
	if codec != probe.Uncompressed {
		args = append(args, "-z", codec.String())
	}
	for _, header := range records[0].Headers {
		args = append(args, "-H", header.Key+"="+string(header.Value))
	}
	var input bytes.Buffer
	for _, r := range records {
		input.WriteString(string(r.Key) + keyEnd + string(r.Value) + recordEnd)
	}
	runKcat(t, &input, addr, topic, args...)
}

func kcatRead(t *testing.T, addr, topic string, count int) []probe.Record {
	out := runKcat(t, nil, addr, topic, "-C", "-o", "beginning", "-c", strconv.Itoa(count),
		"-X", "check.crcs=true", "-X", "fetch.wait.max.ms=100", "-f", `%o %T %K %S\n%h\n%k%s`)
	field := func(size int) []byte {
		if size < 0 {
			return nil
		}
		return out.Next(size)
	}
	var records []probe.Record
	for out.Len() > 0 {
		var r probe.Record
		var keySize, valueSize int
		_, err := fmt.Fscanln(out, &r.Offset, &r.Timestamp, &keySize, &valueSize)
		probe.Must(t, err)
		headers, err := out.ReadString('\n')
		probe.Must(t, err)
		for header := range strings.FieldsFuncSeq(headers, func(c rune) bool { return c == ',' || c == '\n' }) {
			key, value, _ := strings.Cut(header, "=")
			r.Headers = append(r.Headers, kmsg.Header{Key: key, Value: []byte(value)})
		}
		r.Key, r.Value = field(keySize), field(valueSize)
		records = append(records, r)
	}
	return records
}
