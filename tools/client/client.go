package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/cli"
)

const (
	// DefaultTimeout is how long a tool keeps trying once it has reached a cluster.
	DefaultTimeout = time.Minute
	// Forever is the longest wait that a property can ask for.
	Forever = 365 * 24 * time.Hour

	// connectTimeout is how long a silent address is given to answer at the start.
	connectTimeout = 10 * time.Second

	// maxResponseBytes bounds one response, and so the largest batch that can be read.
	maxResponseBytes = 256 << 20
)

var errNoBroker = errors.New("the cluster lists no live broker; wait until one has started")

// Client is a connection to a cluster of which at least one broker has answered.
type Client struct {
	*kgo.Client
	// Timeout is default.api.timeout.ms, the bound on one operation with its retries.
	Timeout time.Duration

	security *security
	outages  *outages
}

// Connect builds a client from the properties that all tools share and the
// caller's own options. The caller reads its properties first, since Connect
// checks them all. Where every broker refuses, it fails at once.
func Connect(cmd *cobra.Command, properties *cli.Properties, options ...kgo.Opt) (*Client, error) {
	properties.Refuse("interceptor.classes", "Java classes cannot be loaded; remove it")
	servers, err := parseServers(properties.String("bootstrap.servers", ""))
	if err != nil {
		properties.Fail(err)
	}
	patience := properties.Millis("socket.connection.setup.timeout.ms", connectTimeout, time.Millisecond, Forever)
	c := &Client{
		Timeout:  properties.Millis("default.api.timeout.ms", DefaultTimeout, time.Millisecond, Forever),
		security: readSecurity(cmd, properties, patience),
	}
	c.outages = &outages{cmd: cmd, security: c.security, down: map[int32]bool{}}
	backoff := properties.Millis("retry.backoff.ms", 25*time.Millisecond, time.Millisecond, time.Minute)
	shared := []kgo.Opt{
		kgo.SeedBrokers(servers...),
		kgo.ClientID(properties.String("client.id", "gregor-"+cmd.Name())),
		kgo.RequestTimeoutOverhead(RequestTimeout(properties)),
		kgo.RetryTimeout(c.Timeout),
		kgo.RetryBackoffFn(func(failures int) time.Duration {
			return min(backoff<<min(max(failures-1, 0), 10), max(backoff, time.Second))
		}),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.MetadataMaxAge(properties.Millis("metadata.max.age.ms", 5*time.Minute, 100*time.Millisecond, time.Hour)),
		kgo.BrokerMaxReadBytes(maxResponseBytes),
		kgo.DisableClientMetrics(),
		kgo.WithHooks(c.outages),
	}
	if err := properties.Check(cmd); err != nil {
		return nil, err
	}
	if c.Client, err = kgo.NewClient(slices.Concat(shared, c.security.options(), options)...); err != nil {
		return nil, fmt.Errorf("%w; correct the client properties", err)
	}
	if err := c.probe(cmd.Context(), servers, min(patience, c.Timeout)); err != nil {
		c.Close()
		return nil, err
	}
	c.outages.watch()
	return c, nil
}

// RequestTimeout returns request.timeout.ms, the wait for one answer.
func RequestTimeout(properties *cli.Properties) time.Duration {
	return properties.Millis("request.timeout.ms", 30*time.Second, 100*time.Millisecond, 15*time.Minute)
}

// probe makes sure that a bootstrap server answers, and then that a broker does
// at the address that it advertises, which is where all later requests go.
func (c *Client) probe(ctx context.Context, servers []string, patience time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer within %v", patience))
	defer cancel()

	server, metadata, err := c.askAny(ctx, servers, c.SeedBrokers(),
		"no broker answers at %s; start one, or give the host and port of its listener (not ZooKeeper's)")
	if err != nil {
		return err
	}
	// The client goes back to its seeds at random, and a silent one would hold it up.
	if err := c.UpdateSeedBrokers(server); err != nil {
		return err
	}
	if len(metadata.Brokers) == 0 {
		return errNoBroker
	}
	var addresses []string
	var brokers []*kgo.Broker
	for _, broker := range metadata.Brokers {
		addresses = append(addresses, address(broker.Host, broker.Port))
		brokers = append(brokers, c.Broker(int(broker.NodeID)))
	}
	_, _, err = c.askAny(ctx, addresses, brokers, "the cluster advertises %s; set advertised.listeners to an address that this machine can reach")
	return err
}

// askAny asks brokers side by side which brokers there are, and returns the first to answer.
// If none does, and not for reasons of security, the addresses and their causes go into the format.
func (c *Client) askAny(ctx context.Context, addresses []string, brokers []*kgo.Broker, format string) (string, *kmsg.MetadataResponse, error) {
	type answer struct {
		from     int
		metadata *kmsg.MetadataResponse
		err      error
	}
	answers := make(chan answer, len(brokers))
	for i, broker := range brokers {
		go func() {
			metadata, err := metadataRequest([]string{}).RequestWith(ctx, broker)
			answers <- answer{i, metadata, err}
		}()
	}
	failures := make([]error, len(brokers))
	for range brokers {
		a := <-answers
		if a.err == nil {
			return addresses[a.from], a.metadata, nil
		}
		if failures[a.from] = a.err; ctx.Err() != nil {
			failures[a.from] = context.Cause(ctx)
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return "", nil, ctx.Err()
	}
	causes := make([]string, len(brokers))
	for i, err := range failures {
		if cause := c.security.diagnose(ctx, addresses[i], err); cause != nil {
			return "", nil, fmt.Errorf("cannot connect to the broker at %q: %w", addresses[i], cause)
		}
		causes[i] = fmt.Sprintf("%q (%s)", addresses[i], networkCause(err))
	}
	return "", nil, fmt.Errorf(format, strings.Join(causes, ", "))
}

func address(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// outages warns when a broker stops taking connections, once until it is back,
// since the client retries in silence.
type outages struct {
	cmd      *cobra.Command
	security *security

	mu       sync.Mutex
	watching bool
	down     map[int32]bool
}

func (o *outages) watch() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watching = true
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (o *outages) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, refused := errors.AsType[*net.OpError](err)
	switch cause := o.security.refusal(err); {
	case err == nil:
		delete(o.down, broker.NodeID)
	case !o.watching || broker.NodeID < 0 || o.down[broker.NodeID]:
	case cause != nil:
		o.down[broker.NodeID] = true
		cli.Warn(o.cmd, "cannot connect to broker %d at %q: %v", broker.NodeID, address(broker.Host, broker.Port), cause)
	case refused && !errors.Is(err, context.Canceled):
		o.down[broker.NodeID] = true
		cli.Warn(o.cmd, "cannot reach broker %d at %q (%s); retrying",
			broker.NodeID, address(broker.Host, broker.Port), networkCause(err))
	}
}
