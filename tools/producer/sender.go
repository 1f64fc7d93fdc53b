package producer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

// interruptGrace is how long lines already read may take after a signal.
const interruptGrace = 5 * time.Second

var errInterrupted = errors.New("interrupted")

// sender moves lines from the input to the client, and accounts for each one.
type sender struct {
	cmd    *cobra.Command
	client *client.Client
	parser *parser
	limit  sizeLimit
	sync   bool

	delivery context.Context // ends at the first failure, which is its cause
	abort    context.CancelCauseFunc
	pending  sync.WaitGroup

	// intake is held while a line is handed over. Reading cannot be interrupted,
	// so the reader is shut out rather than awaited.
	intake   sync.Mutex
	closed   bool
	lastLine int64

	mu          sync.Mutex
	skipped     bool
	failed      int64
	firstFailed int64
}

func (s *sender) run() error {
	s.delivery, s.abort = context.WithCancelCause(context.Background())
	defer s.abort(nil)
	signalled := s.cmd.Context()
	defer context.AfterFunc(signalled, func() {
		select {
		case <-time.After(interruptGrace):
			s.abort(errInterrupted)
		case <-s.delivery.Done():
		}
	})()

	interactive := cli.Interactive(s.cmd)
	inputEnded := make(chan error, 1)
	go func() { inputEnded <- s.read(interactive) }()
	var inputErr error
	select {
	case inputErr = <-inputEnded:
	case <-s.delivery.Done():
	case <-signalled.Done():
		if !interactive { // at a terminal, Ctrl-C is how people end their input
			inputErr = errInterrupted
		}
	}
	s.intake.Lock()
	s.closed = true
	s.intake.Unlock()

	if s.client.Flush(s.delivery) != nil {
		s.client.Close() // fails what is left
	}
	s.pending.Wait()
	return s.outcome(inputErr)
}

func (s *sender) read(prompt bool) error {
	lines := newLineReader(s.cmd.InOrStdin(), int(s.limit.bytes))
	for number := int64(1); ; number++ {
		if prompt {
			fmt.Fprint(s.cmd.ErrOrStderr(), ">")
		}
		var record *kgo.Record
		switch line, err := lines.next(); {
		case err == nil:
			if record, err = s.parser.parse(line); err != nil {
				return fmt.Errorf("stopped at line %d, which %w", number, err)
			}
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, errLineTooLong):
			return fmt.Errorf("cannot read line %d of the input: %w; give it a file or a pipe", number, err)
		}
		if !s.send(number, record) {
			return nil
		}
	}
}

// send hands over a line, which is nil if it was too long to read, and reports
// whether more are wanted.
func (s *sender) send(number int64, record *kgo.Record) bool {
	s.intake.Lock()
	defer s.intake.Unlock()
	if s.closed || s.delivery.Err() != nil {
		return false
	}
	s.lastLine = number
	if record == nil {
		s.skip(number)
		return true
	}
	s.pending.Add(1)
	s.client.Produce(s.delivery, record, func(_ *kgo.Record, err error) {
		if err != nil {
			s.fail(number, record, err)
		}
		s.pending.Done()
	})
	if s.sync {
		return s.client.Flush(s.delivery) == nil
	}
	return true
}

// skip reports a line that is too large. As with Kafka's tool, the rest still go.
func (s *sender) skip(number int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skipped = true
	cli.Report(s.cmd, fmt.Errorf("line %d was not sent: as a record it is larger than %s, %d bytes; shorten it or raise that limit",
		number, s.limit.name, s.limit.bytes))
}

func (s *sender) fail(number int64, record *kgo.Record, err error) {
	if errors.Is(err, kerr.MessageTooLarge) && s.fillsBatch(record) {
		s.skip(number)
		return
	}
	s.abort(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failed++; s.failed == 1 || number < s.firstFailed {
		s.firstFailed = number
	}
}

// fillsBatch tells a record that is too large by itself from one whose batch was refused.
func (s *sender) fillsBatch(record *kgo.Record) bool {
	const batchFraming, headerFraming = 128, 10 // at most
	size := batchFraming + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += headerFraming + len(header.Key) + len(header.Value)
	}
	return int64(size) > s.limit.bytes
}

func (s *sender) outcome(inputErr error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.failed > 0:
		return fmt.Errorf("stopped after line %d with %d not acknowledged, the first being line %d: %w",
			s.lastLine, s.failed, s.firstFailed, client.Explain(context.Cause(s.delivery)))
	case errors.Is(inputErr, errInterrupted):
		return fmt.Errorf("interrupted before the end of the input; send the rest from line %d", s.lastLine+1)
	case inputErr != nil:
		return inputErr
	case s.skipped:
		return cli.ErrReported
	}
	return nil
}
