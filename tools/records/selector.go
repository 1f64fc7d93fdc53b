package records

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/tools/cli"
)

// selector is the flags that choose partitions.
type selector struct {
	topic, partitions, topicPartitions string
	excludeInternal                    bool
}

func (s *selector) defineFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.topic, "topic", "", "a topic's `name`, or a regular expression; by default all")
	flags.StringVar(&s.partitions, "partitions", "", "partitions' `numbers`, such as 0,1; by default all")
	flags.StringVar(&s.topicPartitions, "topic-partitions", "", "`patterns` such as first:1,logs-.*:0-3, in which a range stops short of its end")
	flags.BoolVar(&s.excludeInternal, "exclude-internal-topics", false, "leave out the cluster's own topics")
}

// pattern takes the partitions from first up to, but not including, end.
type pattern struct {
	text       string
	topic      *regexp.Regexp
	first, end int64
}

var patternSyntax = regexp.MustCompile(`^([^:]*)(?::(\d{0,9})(-(\d{0,9}))?)?$`)

func (s *selector) patterns(cmd *cobra.Command) ([]pattern, error) {
	if err := cli.Exclude(cmd, "topic-partitions", "topic", "partitions"); err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("topic-partitions") {
		return parsePatterns(s.topicPartitions)
	}
	topic, err := cli.TopicPattern("topic", cmp.Or(s.topic, ".*"))
	if err != nil || s.partitions == "" {
		return []pattern{{s.topic, topic, 0, math.MaxInt64}}, err
	}
	numbers, err := cli.ParseIDs("--partitions", s.partitions)
	var patterns []pattern
	for _, number := range numbers {
		patterns = append(patterns, pattern{fmt.Sprintf("%s:%d", s.topic, number), topic, int64(number), int64(number) + 1})
	}
	return patterns, err
}

func parsePatterns(list string) (patterns []pattern, err error) {
	for text := range strings.SplitSeq(list, ",") {
		parts := patternSyntax.FindStringSubmatch(strings.TrimSpace(text))
		if parts == nil || parts[0] == "" {
			return nil, fmt.Errorf("%q in --topic-partitions is not TOPIC, TOPIC:N or TOPIC:FROM-TO; write it so", text)
		}
		p := pattern{text: text, end: math.MaxInt64}
		if p.topic, err = cli.TopicPattern("topic-partitions", cmp.Or(parts[1], ".*")); err != nil {
			return nil, err
		}
		first, dash, end := parts[2], parts[3], parts[4]
		p.first, _ = strconv.ParseInt(first, 10, 64) // 0 if there is none
		if end != "" {
			p.end, _ = strconv.ParseInt(end, 10, 64)
		} else if first != "" && dash == "" {
			p.end = p.first + 1
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

// match returns those of the partitions that any pattern takes. Each pattern that was typed must take some.
func (s *selector) match(patterns []pattern, all []protocol.TopicPartition) ([]protocol.TopicPartition, error) {
	all = slices.DeleteFunc(all, func(name protocol.TopicPartition) bool { return s.excludeInternal && admin.IsInternal(name.Topic) })
	for _, p := range patterns {
		if p.text != "" && !slices.ContainsFunc(all, p.takes) {
			return nil, fmt.Errorf("no partition matches %q; see kafka-topics.sh --describe for those that exist", p.text)
		}
	}
	return slices.DeleteFunc(all, func(name protocol.TopicPartition) bool {
		return !slices.ContainsFunc(patterns, func(p pattern) bool { return p.takes(name) })
	}), nil
}

func (p pattern) takes(name protocol.TopicPartition) bool {
	return p.first <= int64(name.Partition) && int64(name.Partition) < p.end && p.topic.MatchString(name.Topic)
}
