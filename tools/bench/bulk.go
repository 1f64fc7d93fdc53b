package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/protocol/record"
)

const (
	// lineBytes is a value of 100 B and its line end.
	lineBytes     = 101
	linesPerBatch = 148
	// dumpedBytes is more than a dump has for each line.
	dumpedBytes     = 400
	largeBatchBytes = "262144"

	linesTopic = "lines"
	typedTopic = "typed"
	linesFile  = "lines.txt"
	sourceFile = "consumer.properties"
	targetFile = "producer.properties"
)

// onePartition describes a topic whose order can be checked as a whole.
func onePartition(c contender, name string) topic {
	return topic{addr: c.addr(), name: name, partitions: 1, replicas: 1}
}

// stock makes the lines the first time, in a file and in a topic, and prepares the pages for so many bytes of each.
func (w *workshop) stock(ctx context.Context, bytesEach int64) error {
	if w.lines == nil {
		w.lines = makeLines(w.records)
		t, now := onePartition(w.source, linesTopic), time.Now().UnixMilli()
		if err := errors.Join(os.WriteFile(filepath.Join(w.dir, linesFile), w.lines, 0o644), t.create(ctx)); err != nil {
			return err
		}
		err := t.feed(ctx, 0, int64(w.records), linesPerBatch, func(n int64) record.Record { return record.Record{Timestamp: now, Value: w.line(n)} })
		if err != nil {
			return err
		}
	}
	return preparePages(ctx, w.dir, int64(w.records)*bytesEach)
}

func makeLines(count int) []byte {
	random := rand.New(rand.NewPCG(1, 1))
	lines := make([]byte, count*lineBytes)
	for i := range lines {
		if lines[i] = 'a' + byte(random.UintN(26)); (i+1)%lineBytes == 0 {
			lines[i] = '\n'
		}
	}
	return lines
}

func (w *workshop) line(n int64) []byte { return w.lines[n*lineBytes:][:lineBytes-1] }

// checkHoldsLines fails unless a topic has each line once, in order.
func (w *workshop) checkHoldsLines(ctx context.Context, t topic) error {
	ends, err := t.endOffsets(ctx)
	if err != nil {
		return err
	}
	if ends[0] != int64(w.records) {
		return fmt.Errorf("%d records arrived in place of %d", ends[0], w.records)
	}
	return t.readCommitted(ctx, ends, func(r *kgo.Record) error {
		if !bytes.Equal(r.Value, w.line(r.Offset)) {
			return errors.New("the record differs from its line")
		}
		return nil
	})
}

func produceLines(ctx context.Context, w *workshop, t tool) (s sample, err error) {
	typed := onePartition(w.source, typedTopic)
	if err := errors.Join(typed.create(ctx), w.stock(ctx, lineBytes)); err != nil {
		return s, err
	}
	input, err := os.Open(filepath.Join(w.dir, linesFile))
	if err != nil {
		return s, err
	}
	defer input.Close()
	if s, _, err = w.runToEnd(ctx, t, input); err != nil {
		return s, err
	}
	return s, errors.Join(w.checkHoldsLines(ctx, typed), w.source.discard(ctx, typed))
}

func consumeLines(ctx context.Context, w *workshop, t tool) (sample, error) {
	if err := w.stock(ctx, lineBytes); err != nil {
		return sample{}, err
	}
	s, output, err := w.runToEnd(ctx, t, nil)
	if err == nil && !bytes.Equal(output, w.lines) {
		err = fmt.Errorf("the %d bytes printed differ from the %d of the lines", len(output), len(w.lines))
	}
	return s, err
}

func dumpLines(ctx context.Context, w *workshop, t tool) (sample, error) {
	if err := w.stock(ctx, dumpedBytes); err != nil {
		return sample{}, err
	}
	s, output, err := w.runToEnd(ctx, t, nil)
	if err != nil {
		return s, err
	}
	var payloads []byte
	for line := range bytes.Lines(output) {
		_, payload, _ := bytes.Cut(line, []byte(" payload: "))
		payloads = append(payloads, payload...)
	}
	if !bytes.Equal(payloads, w.lines) {
		err = fmt.Errorf("the payloads differ from the lines:\n%s", tail(output))
	}
	return s, err
}

// mirrorLines times a mirror, which never ends, from its start until the target has the last line.
func mirrorLines(ctx context.Context, w *workshop, t tool) (s sample, err error) {
	w.mirrors++
	mirrored := onePartition(w.target, linesTopic)
	err = errors.Join(
		writeProperties(filepath.Join(w.dir, sourceFile), map[string]string{
			"bootstrap.servers": w.source.addr(), "group.id": fmt.Sprintf("mirror-%d", w.mirrors), "auto.offset.reset": "earliest"}),
		writeProperties(filepath.Join(w.dir, targetFile), map[string]string{
			"bootstrap.servers": w.target.addr(), "batch.size": largeBatchBytes, "linger.ms": "5"}),
		mirrored.create(ctx), w.stock(ctx, lineBytes))
	if err != nil {
		return s, err
	}
	began := time.Now()
	p, err := launch(t.maker, w.dir, t.commandLine...)
	if err != nil {
		return s, err
	}
	err = p.poll(ctx, watchInterval, func(ctx context.Context) error {
		ends, err := mirrored.endOffsets(ctx)
		if err == nil && ends[0] < int64(w.records) {
			err = fmt.Errorf("only %d records have been mirrored", ends[0])
		}
		return err
	})
	if s.elapsed = time.Since(began); err == nil {
		s.broker.cpu, err = processCPU(p.pid())
	}
	if err := errors.Join(err, p.kill()); err != nil {
		return s, err
	}
	if err := w.checkHoldsLines(ctx, mirrored); err != nil {
		return s, err
	}
	return s, w.target.discard(ctx, mirrored)
}
