//go:build compat

package java

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tools/apache"
	"gregor/zkclient/zktest"
)

// fetchConnect returns an older release than the newest, whose connectors were not to be had.
func fetchConnect(t *testing.T) software {
	t.Helper()
	const version = "4.1.0"
	return fetch(t, apache.Kafka("connect-runtime", version), apache.Kafka("connect-file", version), apache.Kafka("connect-mirror", version))
}

// A file is copied into a topic, in transactions, and from there into another file.
func TestConnectDistributed(t *testing.T) {
	connect := fetchConnect(t)
	c := startCluster(t, nil)
	workers := []worker{startWorker(t, c, connect), startWorker(t, c, connect)}
	await(t, "both workers are in the group", func() bool {
		return workers[0].call(t, "GET", "/health", nil, nil) && workers[1].call(t, "GET", "/health", nil, nil)
	}, workers[0].JVM, workers[1].JVM)

	input, err := os.Create(filepath.Join(t.TempDir(), "input"))
	probe.Must(t, err)
	defer input.Close()
	output := filepath.Join(t.TempDir(), "output")
	var written []string
	copyMore := func(through worker) {
		t.Helper()
		more := numbered("line", len(written), len(written)+count)
		written = append(written, more...)
		_, err := input.WriteString(text(more))
		probe.Must(t, err)
		await(t, "the sink has written every line", func() bool { return len(linesOf(t, output)) >= len(written) }, through.JVM)
		await(t, "the sink has committed", func() bool {
			// A marker follows the last record, and the sink need not pass it.
			return c.committed(t, "connect-sink", "lines")[0] > c.read(t, "lines")[len(written)-1].Offset
		}, through.JVM)
		sameLines(t, "the topic", each(c.read(t, "lines"), value), written)
		sameLines(t, "the sink's file", linesOf(t, output), written)
	}

	workers[0].must(t, "PUT", "/connectors/source/config", probe.Settings{
		"connector.class": "FileStreamSource", "file": input.Name(), "topic": "lines", "exactly.once.support": "required",
		"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "3",
	}, nil)
	workers[1].must(t, "PUT", "/connectors/sink/config", probe.Settings{
		"connector.class": "FileStreamSink", "file": output, "topics": "lines",
		"consumer.override.metadata.max.age.ms": "1000", "consumer.override.session.timeout.ms": "10000",
	}, nil)
	copyMore(workers[0])

	// The other worker must find the source's settings and position in the cluster.
	var status struct {
		Tasks []struct {
			Worker string `json:"worker_id"`
		}
	}
	workers[0].must(t, "GET", "/connectors/source/status", nil, &status)
	if probe.Only(t, status.Tasks).Worker == workers[0].addr {
		slices.Reverse(workers)
	}
	survivor := workers[0]
	kill(t, workers[1].JVM)
	copyMore(survivor)

	for _, topic := range []string{"configs", "offsets", "statuses"} {
		probe.Equal(t, "the policy of "+topic, c.setting(t, topic, "cleanup.policy"), "compact")
	}

	// A sink whose offsets are reset writes everything again.
	survivor.must(t, "PUT", "/connectors/sink/stop", nil, nil)
	survivor.must(t, "DELETE", "/connectors/sink/offsets", nil, nil)
	await(t, "the sink has no offsets", func() bool { return len(c.committed(t, "connect-sink", "lines")) == 0 })
	survivor.must(t, "PUT", "/connectors/sink/resume", nil, nil)
	await(t, "the sink has started over", func() bool { return len(linesOf(t, output)) >= 2*len(written) }, survivor.JVM)
	sameLines(t, "the sink's file", linesOf(t, output), slices.Concat(written, written))
}

type worker struct {
	*zktest.JVM
	addr string
}

func startWorker(t *testing.T, c cluster, connect software) worker {
	t.Helper()
	const converter = "org.apache.kafka.connect.storage.StringConverter"
	addr := zktest.FreeAddr(t)
	return worker{connect.start(t, "org.apache.kafka.connect.cli.ConnectDistributed", propertiesFile(t, probe.Settings{
		"bootstrap.servers": c.bootstrap(), "group.id": "workers", "listeners": "http://" + addr,
		"config.storage.topic": "configs", "offset.storage.topic": "offsets", "status.storage.topic": "statuses",
		"offset.storage.partitions": "3", "key.converter": converter, "value.converter": converter,
		"exactly.once.source.support": "enabled", "consumer.isolation.level": "read_committed",
		"plugin.discovery": "service_load", "offset.flush.interval.ms": "500", "scheduled.rebalance.max.delay.ms": "0",
	})), addr}
}

// call reports whether a request to the worker's REST API succeeds.
func (w worker) call(t *testing.T, method, path string, body probe.Settings, answer any) bool {
	t.Helper()
	var encoded bytes.Buffer
	if body != nil {
		probe.Must(t, json.NewEncoder(&encoded).Encode(body))
	}
	request, err := http.NewRequestWithContext(patiently(t), method, "http://"+w.addr+path, &encoded)
	probe.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		var refusal struct{ Message string }
		_ = json.NewDecoder(response.Body).Decode(&refusal) // A worker that is starting answers in HTML.
		t.Logf("%s %s: %s %s", method, path, response.Status, refusal.Message)
		return false
	}
	if answer != nil {
		probe.Must(t, json.NewDecoder(response.Body).Decode(answer))
	}
	return true
}

// must repeats a request, as a worker asks of its clients during a rebalance.
func (w worker) must(t *testing.T, method, path string, body probe.Settings, answer any) {
	t.Helper()
	await(t, method+" "+path+" succeeds", func() bool { return w.call(t, method, path, body, answer) }, w.JVM)
}
