// Package dumplog is kafka-dump-log.sh: it prints the files of a log in the
// lines of Kafka 0.11's DumpLogSegments, and checks them as it goes.
package dumplog

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"gregor/storage"
	"gregor/tools/cli"
)

const bufferBytes = 256 << 10

type options struct {
	files        []string
	deep         bool
	printData    bool
	skipMetadata bool
	maxBytes     int64
	sanityOnly   bool
	verifyOnly   bool
	json         bool
	keyClass     string
	valueClass   string
}

// Command returns the dump-log command.
func Command() *cobra.Command {
	o := options{maxBytes: math.MaxInt64}
	cmd := &cobra.Command{
		Use:   "dump-log --files FILE,... [FILE]...",
		Short: "Print and check segments, indexes and producer snapshots",
		RunE:  o.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.files, "files", nil, "the .log, .index, .timeindex, .txnindex and .snapshot `files`, with commas between")
	flags.BoolVar(&o.deep, "deep-iteration", false, "print a line for each record rather than each batch")
	flags.BoolVar(&o.printData, "print-data-log", false, "print each record with its key and value")
	flags.BoolVar(&o.skipMetadata, "skip-record-metadata", false, "print each batch's line, and of its records only keys and values")
	flags.Bool("offsets-decoder", false, "decode the records of __consumer_offsets")
	flags.Bool("transaction-log-decoder", false, "decode the records of __transaction_state")
	flags.StringVar(&o.keyClass, "key-decoder-class", "StringDecoder", "the `class` for keys: StringDecoder, IntegerDecoder or LongDecoder")
	flags.StringVar(&o.valueClass, "value-decoder-class", "StringDecoder", "the `class` for values")
	cli.IntFlag(cmd, &o.maxBytes, "max-bytes", 0, "print only the batches within so many bytes of each log's start")
	flags.BoolVar(&o.sanityOnly, "index-sanity-check", false, "check only that an index is whole and in order")
	flags.BoolVar(&o.verifyOnly, "verify-index-only", false, "check an index against its log without printing it")
	cli.IntFlag(cmd, new(int32), "max-message-size", 0, "accepted, but has no effect")
	flags.BoolVar(&o.json, "json", false, "print a JSON object on each line")
	cli.Refuse(cmd, "cluster-metadata-decoder", "only KRaft clusters have a metadata log; use Apache Kafka's tool")
	cli.Refuse(cmd, "remote-log-metadata-decoder", "there is no tiered storage; use Apache Kafka's tool")
	return cmd
}

func (o *options) run(cmd *cobra.Command, args []string) error {
	decode, err := o.newDecoder(cmd)
	if err != nil {
		return err
	}
	o.deep = o.deep || decode != nil
	var paths []string
	for _, list := range o.files {
		for path := range strings.SplitSeq(list, ",") {
			if path = strings.TrimSpace(path); path != "" {
				paths = append(paths, path)
			}
		}
	}
	// A shell turns "--files dir/*.log" into one value and more arguments.
	if paths = append(paths, args...); len(paths) == 0 {
		return errors.New("no file is named; give --files")
	}

	d := &dumper{options: o, cmd: cmd, decode: decode, out: bufio.NewWriterSize(cmd.OutOrStdout(), bufferBytes)}
	d.encoder = json.NewEncoder(d.out)
	d.encoder.SetEscapeHTML(false)
	for _, path := range paths {
		err := d.dump(cmd.Context(), path)
		if stop := errors.Join(d.out.Flush(), cmd.Context().Err()); stop != nil {
			return stop
		}
		d.report(err)
	}
	if d.failed {
		return cli.ErrReported
	}
	return nil
}

// dumper prints files one after another. A damaged one does not stop the rest.
type dumper struct {
	*options
	cmd     *cobra.Command
	decode  decoder // nil unless keys and values are printed
	out     *bufio.Writer
	encoder *json.Encoder
	failed  bool

	// The current file, and the offset in its name.
	path     string
	base     int64
	progress cli.Progress
}

func (d *dumper) dump(ctx context.Context, path string) error {
	d.path = path
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	base, kind, ok := storage.ParseFileName(filepath.Base(path))
	if !ok || info.IsDir() {
		return errors.New("not a file of a log; name one such as 00000000000000000000.log, .index, .timeindex, .txnindex or .snapshot")
	}
	d.base = base
	d.remark("Dumping %s", path)
	if kind == storage.LogFile {
		return d.dumpLog(ctx)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	switch kind {
	case storage.IndexFile:
		return d.dumpIndex(ctx, data)
	case storage.TimeIndexFile:
		return d.dumpTimeIndex(ctx, data)
	case storage.TxnIndexFile:
		return d.dumpTxnIndex(data)
	}
	return d.dumpSnapshot(data)
}

// remark prints a line that is not an entry. A failure to write, here as for
// entries, stays with the writer until it is flushed.
func (d *dumper) remark(format string, args ...any) {
	if !d.json {
		fmt.Fprintf(d.out, format+"\n", args...)
	}
}

// report fails the command, after the lines that lead up to the fault.
func (d *dumper) report(err error) {
	if err == nil {
		return
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && pathErr.Path == d.path {
		err = pathErr.Err
	}
	d.failed = true
	_ = d.out.Flush()
	d.progress.Close()
	cli.Report(d.cmd, fmt.Errorf("%s: %w", d.path, err))
}
