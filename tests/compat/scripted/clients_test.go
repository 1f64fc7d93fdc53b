//go:build compat

package scripted

import (
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gregor/tests/internal/probe"
)

// client is one release of a library.
type client struct {
	name     string
	runtime  runtime
	driver   string
	packages []string
	codecs   []probe.Codec
	// transactions says that it writes them, and hides the records of aborted ones.
	transactions bool
	// refusal is in what it logs when its password is wrong. kafka-python tells no reason, with Kafka
	// too: 2.0 logs in by a protocol that has none, and 3.0 drops an answer that arrives with the hang-up.
	refusal string
}

const wrongPassword = "wrong user name or password"

var pythonCodecs = []string{"python-snappy==0.7.3", "cramjam==2.15.1", "lz4==4.4.5", "zstandard==0.26.0"}

var clients = []client{
	{
		name: "kafka-python-2.0", runtime: python, driver: "kafka_python_driver.py", packages: append([]string{"kafka-python==2.0.6"}, pythonCodecs...),
		codecs: probe.Codecs(2), refusal: "Connection reset during recv",
	},
	{
		name: "kafka-python-3.0", runtime: python, driver: "kafka_python_driver.py", packages: append([]string{"kafka-python==3.0.13"}, pythonCodecs...),
		codecs: probe.Codecs(2), transactions: true, refusal: "Connection lost",
	},
	{
		name: "confluent-kafka", runtime: python, driver: "confluent_driver.py", packages: []string{"confluent-kafka==2.16.2"},
		codecs: probe.Codecs(2), transactions: true, refusal: wrongPassword,
	},
	{
		name: "kafkajs", runtime: node, driver: "kafkajs_driver.js", packages: []string{"kafkajs@2.2.4", "kafkajs-snappy@1.1.0", "snappyjs@0.6.1"},
		codecs: []probe.Codec{probe.Uncompressed, probe.Gzip, probe.Snappy}, transactions: true, refusal: wrongPassword,
	},
}

// runtime is a language's interpreter and package manager.
type runtime struct {
	program string
	// installer is followed by a directory and packages. Neither manager may run code from a package.
	installer []string
	env       func(dir string) []string
}

var (
	python = runtime{
		program:   "python3",
		installer: []string{"python3", "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--target"},
		env:       func(dir string) []string { return []string{"PYTHONPATH=" + dir, "PYTHONDONTWRITEBYTECODE=1"} },
	}
	node = runtime{
		program:   "node",
		installer: []string{"npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"},
		env: func(dir string) []string {
			return []string{"NODE_PATH=" + filepath.Join(dir, "node_modules"), "KAFKAJS_NO_PARTITIONER_WARNING=1"}
		},
	}
)

// install returns the directory under build/ of the client's packages, and fills it the first time.
func (c client) install(t *testing.T) string {
	version, err := exec.CommandContext(t.Context(), c.runtime.program, "--version").Output()
	probe.Must(t, err)
	checksum := crc32.ChecksumIEEE(append(version, strings.Join(c.packages, " ")...))
	dir, err := filepath.Abs(fmt.Sprintf("../../../build/compat/%s-%08x", c.name, checksum))
	probe.Must(t, err)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	// The directory gets its name only once it is complete.
	partial := dir + ".partial"
	probe.Must(t, os.RemoveAll(partial))
	probe.Must(t, os.MkdirAll(partial, 0o755))
	args := slices.Concat(c.runtime.installer, []string{partial}, c.packages)
	if printed, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
		t.Fatalf("installing %s: %v\n%s", c.name, err, printed)
	}
	probe.Must(t, os.Rename(partial, dir))
	return dir
}
