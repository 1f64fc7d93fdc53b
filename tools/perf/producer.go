package perf

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const (
	// batchOverhead is more than a batch of one record adds to its value.
	batchOverhead = 512
	// maxBatchBytes keeps a batch within the request size that brokers accept by default.
	maxBatchBytes = 96 << 20
)

type producerOptions struct {
	client          *client.Flags
	props           []string
	topic           string
	records         int64
	throughput      float64
	recordSize      int32
	payloadFile     string
	delimiter       string
	transactionalID string
	transactionMs   int32
	reportMs        int32
}

// ProducerCommand returns the producer-perf-test command.
func ProducerCommand() *cobra.Command {
	o := producerOptions{transactionMs: 3000, reportMs: defaultReportMs}
	cmd := &cobra.Command{
		Use:   "producer-perf-test --topic TOPIC --num-records N --record-size BYTES --throughput N --producer-props bootstrap.servers=HOST:PORT [KEY=VALUE]...",
		Short: "Measure how fast records are written",
		RunE:  o.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.topic, "topic", "", "the `topic` to write to")
	cli.IntFlag(cmd, &o.records, "num-records", 1, "how many records to send")
	flags.Float64Var(&o.throughput, "throughput", -1, "the most `records` to send in a second, or -1 for no limit")
	cli.IntFlag(cmd, &o.recordSize, "record-size", 0, "send so many random letters in each record")
	flags.StringVar(&o.payloadFile, "payload-file", "", "send lines of this `file`, picked at random")
	flags.StringVar(&o.delimiter, "payload-delimiter", `\n`, "the `pattern` between the values in that file")
	flags.Bool("payload-monotonic", false, "send the numbers from 0 up")
	flags.StringArrayVar(&o.props, "producer-props", nil, "client properties, each as `key=value`; they beat --producer.config")
	flags.StringVar(&o.transactionalID, "transactional-id", "", "write in transactions under this `id`")
	cli.IntFlag(cmd, &o.transactionMs, "transaction-duration-ms", 1, "write in transactions that last so long (default 3000)")
	cli.IntFlag(cmd, &o.reportMs, "reporting-interval", 1, "milliseconds between reports (default 5000)")
	flags.Bool("print-metrics", false, "accepted, but has no effect")
	o.client = client.RoleFlags(cmd, "producer")
	return cmd
}

func (o *producerOptions) run(cmd *cobra.Command, args []string) error {
	if err := cli.Require(cmd, "topic", "num-records"); err != nil {
		return err
	}
	if !(o.throughput > 0) && o.throughput != -1 {
		return errors.New("--throughput must be above 0, or -1 for no limit")
	}
	values, err := o.payloads(cmd)
	if err != nil {
		return err
	}
	properties, err := o.properties(cmd, args)
	if err != nil {
		return err
	}
	c, err := client.Connect(cmd, properties, o.clientOptions(cmd, properties, values.largest)...)
	if err != nil {
		return err
	}
	defer c.Close()
	warnOfMetrics(cmd)

	acknowledged := newAcknowledgements(time.Now())
	m := meter{"Sending", o.records, acknowledged.count, millis(o.reportMs), func() string { return acknowledged.closeWindow(time.Now()) }}
	if err := m.during(cmd, func(ctx context.Context) error { return o.send(ctx, c, values, acknowledged) }); err != nil {
		return fmt.Errorf("topic %q took %d of %d records: %w", o.topic, acknowledged.count(), o.records, client.Explain(err))
	}
	return cli.Print(cmd, acknowledged.summary(time.Now()))
}

func (o *producerOptions) payloads(cmd *cobra.Command) (payloads, error) {
	switch source, err := cli.OneOf(cmd, "record-size", "payload-file", "payload-monotonic"); {
	case err != nil:
		return payloads{}, err
	case source == "payload-file":
		return pickedFrom(o.payloadFile, o.delimiter)
	case source == "payload-monotonic":
		return risingNumbers(), nil
	case o.recordSize > maxBatchBytes-batchOverhead:
		return payloads{}, fmt.Errorf("--record-size is more than a request holds; give %d or less", maxBatchBytes-batchOverhead)
	}
	return randomLetters(o.recordSize, o.records), nil
}

// properties takes the arguments as more of --producer-props, which in Kafka has many values.
func (o *producerOptions) properties(cmd *cobra.Command, args []string) (*cli.Properties, error) {
	if len(o.props) == 0 {
		if err := cli.MaxArgs(0)(cmd, args); err != nil {
			return nil, err
		}
	}
	pairs, pairsErr := cli.KeyValues("producer-props", slices.Concat(o.props, args))
	properties, err := o.client.Properties()
	if err := cmp.Or(pairsErr, err); err != nil {
		return nil, err
	}
	for key, value := range pairs {
		properties.Set(key, value)
	}
	return properties, nil
}

// clientOptions has the defaults of today's Java producer, so that the results compare.
func (o *producerOptions) clientOptions(cmd *cobra.Command, p *cli.Properties, largest int) []kgo.Opt {
	p.Refuse("partitioner.class", "Java classes cannot be loaded; remove it")
	batchBytes := min(max(int(p.Int("batch.size", 16384, 0, math.MaxInt32)), largest+batchOverhead), maxBatchBytes)
	linger := p.Millis("linger.ms", 0, 0, time.Minute)
	options, idempotent := client.DeliveryOptions(p)
	options = append(options,
		kgo.DefaultProduceTopic(o.topic),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerLinger(linger),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.MaxBufferedBytes(max(int(p.Int("buffer.memory", 32<<20, 1, math.MaxInt)), batchBytes)),
		kgo.MaxBufferedRecords(max(1, (32<<20)/(largest+100))),
		kgo.RecordDeliveryTimeout(linger+p.Millis("delivery.timeout.ms", client.DefaultTimeout, time.Second, client.Forever)),
	)
	o.transactionalID = cmp.Or(o.transactionalID, strings.TrimSpace(p.String("transactional.id", "")))
	if o.transactionalID == "" && cmd.Flags().Changed("transaction-duration-ms") {
		o.transactionalID = fmt.Sprint("performance-producer-", rand.Uint32())
	}
	if o.transactionalID != "" {
		return append(options, kgo.TransactionalID(o.transactionalID), kgo.TransactionTimeout(p.Millis("transaction.timeout.ms", time.Minute, time.Millisecond, client.Forever)))
	}
	if idempotent { // Without cancellation a record whose reply was lost would be awaited for ever.
		return append(options, kgo.AllowIdempotentProduceCancellation())
	}
	return append(options, kgo.MaxProduceRequestsInflightPerBroker(int(p.Int("max.in.flight.requests.per.connection", 5, 1, 1000))))
}

// send stops at the first record that fails.
func (o *producerOptions) send(ctx context.Context, c *client.Client, values payloads, acknowledged *acknowledgements) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	start, transactional := time.Now(), o.transactionalID != ""
	// Without transactions, one round sends everything.
	for n := int64(0); n < o.records; {
		if transactional {
			if err := c.BeginTransaction(); err != nil {
				return err
			}
		}
		for began := time.Now(); n < o.records && ctx.Err() == nil; {
			o.pace(ctx, start, n)
			sent := time.Now()
			c.Produce(ctx, &kgo.Record{Value: values.nth(n), Timestamp: sent}, func(r *kgo.Record, err error) {
				if err != nil {
					fail(err)
					return
				}
				acknowledged.add(len(r.Value), time.Since(sent))
			})
			if n++; transactional && sent.Sub(began) >= millis(o.transactionMs) {
				break
			}
		}
		err := c.Flush(ctx)
		if err = cmp.Or(context.Cause(ctx), err); transactional {
			err = cmp.Or(err, endTransaction(ctx, c, err == nil))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pace waits until it is time for record n.
func (o *producerOptions) pace(ctx context.Context, start time.Time, n int64) {
	if o.throughput < 0 {
		return
	}
	due := time.Duration(min(float64(n)/o.throughput, client.Forever.Seconds()) * float64(time.Second))
	if early := due - time.Since(start); early > time.Millisecond {
		select {
		case <-time.After(early):
		case <-ctx.Done():
		}
	}
}

// endTransaction aborts even after a signal, since an open transaction would hold up the topic's readers.
func endTransaction(ctx context.Context, c *client.Client, commit bool) error {
	if commit {
		return c.EndTransaction(ctx, kgo.TryCommit)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return cmp.Or(c.AbortBufferedRecords(ctx), c.EndTransaction(ctx, kgo.TryAbort))
}
