package zkgroup

import (
	"fmt"

	"gregor/controller/admin"
	"gregor/tools/cli"
	"gregor/zkclient"
)

// streamsOn returns how many streams a consumer has on each topic that it reads.
func streamsOn(c zkclient.Consumer, topics []string, internal bool) (map[string]int, error) {
	streams := map[string]int{}
	if c.Pattern == zkclient.Static {
		for _, topic := range topics {
			if count := c.Subscription[topic]; count > 0 {
				streams[topic] = count
			}
		}
		return streams, nil
	}
	for expression, count := range c.Subscription {
		pattern, err := cli.TopicPattern("whitelist", expression)
		if err != nil {
			return nil, fmt.Errorf("cannot share partitions with consumer %q, which has %w", c.ID, err)
		}
		for _, topic := range topics {
			if pattern.MatchString(topic) == (c.Pattern == zkclient.WhiteList) && (internal || !admin.IsInternal(topic)) {
				streams[topic] = count
			}
		}
	}
	return streams, nil
}

// rank is a stream's place among those that read a topic, in the order of their names.
type rank struct{ before, total int }

// ranks returns the rank of a consumer's first stream on each topic that it reads.
func ranks(self zkclient.Consumer, all map[string]zkclient.Consumer, topics []string, internal bool) (map[string]rank, error) {
	own, err := streamsOn(self, topics, internal)
	if err != nil {
		return nil, err
	}
	ranks := map[string]rank{}
	for _, c := range all {
		streams, err := streamsOn(c, topics, internal)
		if err != nil {
			return nil, err
		}
		for topic := range own {
			r := ranks[topic]
			for i := range streams[topic] {
				r.total++
				if c.Stream(i) < self.Stream(0) {
					r.before++
				}
			}
			ranks[topic] = r
		}
	}
	return ranks, nil
}

// share returns the partitions, from first up to end, that Kafka's range
// strategy gives: equal runs, the first of them longer by one to use up the rest.
func (r rank) share(partitions int) (first, end int) {
	start := func(place int) int { return place*(partitions/r.total) + min(place, partitions%r.total) }
	return start(r.before), start(r.before + 1)
}
