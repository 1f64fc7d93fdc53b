// Package producer is kafka-console-producer.sh: it sends each line of its
// input as a record, and fails unless every one was acknowledged.
package producer

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

type options struct {
	client       *client.Flags
	topic        string
	sync         bool
	readerConfig string
	properties   []string
}

// Command returns the console-producer command.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "console-producer --bootstrap-server HOST:PORT --topic TOPIC",
		Short: "Send each line of the input to a topic",
		Args:  cli.MaxArgs(0),
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the `topic`, which is created if it is missing")
	flags.BoolVar(&o.sync, "sync", false, "wait for each line's acknowledgement before sending the next")
	flags.StringArrayVar(&o.properties, "property", nil, "how lines are read, as `key=value`: parse.key, key.separator, parse.headers,\n"+
		"headers.delimiter, headers.separator, headers.key.separator, null.marker, ignore.error")
	flags.StringVar(&o.readerConfig, "reader-config", "", "a `file` of such properties")

	o.client = client.RoleFlags(cmd, "producer")
	o.client.Shorthand("broker-list", "bootstrap.servers", "the same as --bootstrap-server `host:port,...`")
	o.client.Shorthand("compression-codec", "compression.type", "compress with this `codec`: none, gzip, snappy, lz4 or zstd")
	flags.Lookup("compression-codec").NoOptDefVal = "gzip"
	o.client.Shorthand("request-required-acks", "acks", "the `acks` to wait for: all (the default), -1, 1 or 0")
	o.client.Shorthand("request-timeout-ms", "request.timeout.ms", "`ms` to wait for one answer")
	o.client.Shorthand("message-send-max-retries", "retries", "give up on a line after so many `retries`")
	o.client.Shorthand("retry-backoff-ms", "retry.backoff.ms", "`ms` before the first retry")
	o.client.Shorthand("timeout", "linger.ms", "`ms` that a line may wait for others to share its batch")
	o.client.Shorthand("max-block-ms", "max.block.ms", "`ms` to wait for the topic")
	o.client.Shorthand("max-memory-bytes", "buffer.memory", "`bytes` of lines that may await acknowledgement")
	o.client.Shorthand("metadata-expiry-ms", "metadata.max.age.ms", "`ms` between looks for new partitions")
	for flag, key := range map[string]string{
		"batch-size":                 "batch.size",
		"max-partition-memory-bytes": "batch.size",
		"socket-buffer-size":         "send.buffer.bytes",
	} {
		o.client.Shorthand(flag, key, "`bytes`; accepted, but has no effect")
	}
	cli.Refuse(cmd, "line-reader", "Java classes cannot be loaded; shape the lines with --property")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	if o.topic == "" {
		return errors.New("no topic is named; give --topic")
	}
	if err := cli.Exclude(cmd, "bootstrap-server", "broker-list"); err != nil {
		return err
	}
	readerProperties, err := cli.LoadProperties(o.readerConfig, "property", o.properties)
	if err != nil {
		return err
	}
	parser := newParser(readerProperties)
	if err := readerProperties.Check(cmd); err != nil {
		return err
	}
	clientProperties, err := o.client.Properties()
	if err != nil {
		return err
	}

	// The client asks for a topic's batch size at its first record, by when it is known.
	settings := readSettings(clientProperties)
	c, err := client.Connect(cmd, clientProperties, append(settings.options,
		kgo.DefaultProduceTopic(o.topic),
		kgo.ProducerBatchMaxBytesFn(func(string) int32 { return int32(settings.limit.bytes) }))...)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := prepareTopic(cmd.Context(), c, o.topic, &settings); err != nil {
		return err
	}
	s := &sender{cmd: cmd, client: c, parser: parser, limit: settings.limit, sync: o.sync}
	return s.run()
}
