package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"gregor/tools/cli"
	"gregor/tools/client"
)

// keptConfigs are the overrides that a created topic takes from the source: those that decide which records it holds.
var keptConfigs = []string{
	"cleanup.policy", "delete.retention.ms", "max.compaction.lag.ms", "max.message.bytes",
	"min.compaction.lag.ms", "retention.bytes", "retention.ms",
}

// provider gives the target the topics and partitions of the source.
type provider struct {
	*mirror
	admin    *kadm.Client
	versions *kversion.Versions
}

func newProvider(ctx context.Context, m *mirror) (*provider, error) {
	response, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, m.target)
	if err != nil {
		return nil, fmt.Errorf("cannot ask the target for its versions: %w", client.Explain(err))
	}
	p := &provider{m, kadm.NewClient(m.target.Client), kversion.FromApiVersionsResponse(response)}
	if !p.serves(kmsg.Produce, 3) {
		return nil, errors.New("the target is older than Kafka 0.11 and would drop headers; upgrade it")
	}
	return p, nil
}

func (p *provider) serves(key kmsg.Key, version int16) bool {
	highest, served := p.versions.LookupMaxKeyVersion(key.Int16())
	return served && highest >= version
}

// provide returns the target's topics as they were, after asking for what they lack.
func (p *provider) provide(ctx context.Context, sources []kmsg.MetadataResponseTopic) (map[string]kmsg.MetadataResponseTopic, error) {
	names := make([]string, len(sources))
	for i, source := range sources {
		names[i] = *source.Topic
	}
	found, err := p.target.Topics(ctx, names, false)
	if err != nil {
		return nil, fmt.Errorf("cannot list the target's topics: %w", err)
	}
	targets := map[string]kmsg.MetadataResponseTopic{}
	for _, target := range found {
		targets[*target.Topic] = target
	}
	for _, source := range sources {
		target := targets[*source.Topic]
		switch err = kerr.ErrorForCode(target.ErrorCode); {
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			err = p.create(ctx, source)
		case err == nil && len(target.Partitions) < len(source.Partitions):
			err = p.grow(ctx, *source.Topic, len(target.Partitions), len(source.Partitions))
		}
		if err != nil && !isPassing(err) {
			return nil, fmt.Errorf("topic %q needs %d partitions on the target: %w", *source.Topic, len(source.Partitions), client.Explain(err))
		}
	}
	return targets, nil
}

func (p *provider) create(ctx context.Context, source kmsg.MetadataResponseTopic) error {
	name := *source.Topic
	configs := map[string]*string{"message.timestamp.type": new("CreateTime")}
	overrides, err := p.source.TopicConfigs(ctx, name)
	if client.IsNetworkError(err) || kerr.IsRetriable(err) || ctx.Err() != nil {
		return err
	}
	if err != nil {
		cli.Warn(p.cmd, "topic %q gets the target's default retention, as its settings cannot be read: %v", name, err)
	}
	for _, config := range overrides[name] {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig && slices.Contains(keptConfigs, config.Name) {
			configs[config.Name] = config.Value
		}
	}
	factor := -1
	if !p.serves(kmsg.CreateTopics, 4) { // It cannot be left to the target.
		metadata, err := p.admin.BrokerMetadata(ctx)
		if err != nil {
			return err
		}
		factor = min(len(metadata.Brokers), max(3, len(source.Partitions[0].Replicas)))
	}
	created, err := p.admin.CreateTopic(ctx, int32(len(source.Partitions)), int16(factor), configs, name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	if err != nil {
		return explained(err, created.ErrMessage)
	}
	return p.announce("Created topic %s on the target, with %d partitions.", name, len(source.Partitions))
}

func (p *provider) grow(ctx context.Context, name string, from, to int) error {
	if !p.serves(kmsg.CreatePartitions, 0) {
		return finalf("it has %d, and the target is too old to be asked for more; add them with kafka-topics.sh --zookeeper ... --alter", from)
	}
	responses, err := p.admin.UpdatePartitions(ctx, to, name)
	if err != nil {
		return err
	}
	switch grown := responses[name]; {
	case errors.Is(grown.Err, kerr.InvalidPartitions), errors.Is(grown.Err, kerr.ReassignmentInProgress):
		return nil // It has them by now, or can have them later.
	case grown.Err != nil:
		return explained(grown.Err, grown.ErrMessage)
	}
	return p.announce("Raised topic %s on the target from %d to %d partitions.", name, from, to)
}

func (p *provider) announce(format string, args ...any) error {
	_, err := fmt.Fprintf(p.cmd.OutOrStdout(), format+"\n", args...)
	return err
}

// explained adds the broker's words, if any, to an error code.
func explained(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return client.Refusal(code.Code, &message)
	}
	return err
}
