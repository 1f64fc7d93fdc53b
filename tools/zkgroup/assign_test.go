package zkgroup

import (
	"maps"
	"testing"

	"pgregory.net/rapid"

	"gregor/zkclient"
)

func consumer(id, pattern, topics string, streams int) zkclient.Consumer {
	return zkclient.Consumer{ID: id, Pattern: pattern, Subscription: map[string]int{topics: streams}}
}

func TestStreamsOfEveryKindOfSubscriptionAreCounted(t *testing.T) {
	self := consumer("m", zkclient.WhiteList, ".*", 1)
	all := map[string]zkclient.Consumer{
		"a": consumer("a", zkclient.Static, "orders", 3),
		"b": consumer("b", zkclient.BlackList, "orders", 2),
		"m": self,
		"z": consumer("z", zkclient.WhiteList, "order|clicks", 1),
	}
	got, err := ranks(self, all, []string{"__consumer_offsets", "clicks", "orders"}, false)
	if want := map[string]rank{"orders": {3, 4}, "clicks": {2, 4}}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestSharesAreEvenAndCoverEachPartitionOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		partitions, streams := rapid.IntRange(0, 50).Draw(t, "partitions"), rapid.IntRange(1, 12).Draw(t, "streams")
		next := 0
		for place := range streams {
			want := partitions / streams
			if place < partitions%streams {
				want++
			}
			first, end := rank{place, streams}.share(partitions)
			if first != next || end-first != want {
				t.Fatalf("stream %d has %d up to %d; want %d from %d", place, first, end, want, next)
			}
			next = end
		}
	})
}
