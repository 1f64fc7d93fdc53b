//go:build compat

package scripted

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"gregor/tests/internal/probe"
)

// lifetime is how long a driver may run. Only a failing one comes near it.
const lifetime = 3 * time.Minute

type job struct {
	Command string   `json:"command"`
	Brokers []string `json:"brokers"`
	Topic   string   `json:"topic"`
	Group   string   `json:"group"`
	Codec   string   `json:"codec"`
	// Count records are copied to Output.
	Output string `json:"output"`
	Count  int    `json:"count"`
	login
}

// login is empty for a PLAINTEXT listener.
type login struct {
	Authority string `json:"authority"`
	Mechanism string `json:"mechanism"`
	User      string `json:"user"`
	Password  string `json:"password"`
}

// driver is a running script.
type driver struct {
	t     *testing.T
	input io.WriteCloser
	// ended is closed once err is set.
	ended chan struct{}
	err   error

	mu       sync.Mutex
	assigned []int32
	records  []record
	log      []byte
}

func (c client) start(t *testing.T, packages string, j job) *driver {
	t.Helper()
	argument, err := json.Marshal(j)
	probe.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), lifetime)
	cmd := exec.CommandContext(ctx, c.runtime.program, filepath.Join("testdata", c.driver), string(argument))
	d := &driver{t: t, ended: make(chan struct{})}
	cmd.Env, cmd.Stderr = append(cmd.Environ(), c.runtime.env(packages)...), io.MultiWriter(d, t.Output())
	t.Cleanup(cancel)
	d.input, err = cmd.StdinPipe()
	probe.Must(t, err)
	events, err := cmd.StdoutPipe()
	probe.Must(t, err)
	probe.Must(t, cmd.Start())
	go func() {
		defer close(d.ended)
		d.follow(json.NewDecoder(events))
		d.err = cmd.Wait()
	}()
	t.Cleanup(func() { <-d.ended })
	return d
}

func (d *driver) follow(events *json.Decoder) {
	for events.More() {
		var event struct {
			Assigned []int32
			Record   *record
		}
		if err := events.Decode(&event); err != nil {
			d.t.Errorf("reading a driver's events: %v", err)
			return
		}
		d.mu.Lock()
		if event.Record != nil {
			d.records = append(d.records, *event.Record)
		} else {
			d.assigned = event.Assigned
		}
		d.mu.Unlock()
	}
}

func (d *driver) assignment() []int32 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.assigned)
}

// Write takes what the driver logs.
func (d *driver) Write(text []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.log = append(d.log, text...)
	return len(text), nil
}

func (d *driver) hasLogged(text string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return bytes.Contains(d.log, []byte(text))
}

// finish ends the driver's input, waits for it to succeed, and returns the records that it printed.
func (d *driver) finish() []record {
	d.t.Helper()
	d.input.Close()
	<-d.ended
	probe.Must(d.t, d.err)
	return d.records
}
