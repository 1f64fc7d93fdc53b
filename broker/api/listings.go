package api

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A listing is an answer whose size follows from what the broker holds, and not from its request. No
// budget can count one until it is built, so only a few are built at once, however many clients ask.

const (
	// budgetPerListing is how much of queued.max.response.bytes earns room for one.
	budgetPerListing = 32 << 20
	minListings      = 2
	// minListingBytes is where the members that a group's leader is sent count as one.
	minListingBytes = 1 << 20
)

type listings struct {
	made  sync.Once
	turns chan struct{}
}

func asksForListing(request kmsg.Request) bool {
	switch request := request.(type) {
	case *kmsg.OffsetFetchRequest:
		return request.Topics == nil
	case *kmsg.ListGroupsRequest, *kmsg.DescribeGroupsRequest, *kmsg.ListTransactionsRequest, *kmsg.DescribeTransactionsRequest,
		*kmsg.DescribeProducersRequest, *kmsg.DescribeLogDirsRequest, *kmsg.DescribeACLsRequest, *kmsg.DescribeClientQuotasRequest,
		*kmsg.DescribeUserSCRAMCredentialsRequest:
		return true
	}
	return false
}

// beginListing waits for a turn, which lasts until the response is encoded.
func (s *session) beginListing() error {
	defer s.throttle.clock.pause()()
	s.listings.made.Do(func() {
		s.listings.turns = make(chan struct{}, max(minListings, s.Settings.QueuedMaxResponseBytes/budgetPerListing))
	})
	select {
	case s.listings.turns <- struct{}{}:
		s.isListing = true
		return nil
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
}

func (s *session) endListing() {
	if s.isListing {
		s.isListing = false
		<-s.listings.turns
	}
}
