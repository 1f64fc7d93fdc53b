//go:build kafka

package access

import (
	"slices"
	"testing"

	"gregor/tests/internal/probe"
	"gregor/tests/internal/realkafka"
)

func TestApacheKafkaPassesTheSameWalk(t *testing.T) {
	s, settings := newSite(t)
	realkafka.Start(t, "../../build/kafka", s.secured, settings)
	admin := s.login(t, admin)
	probe.Eventually(t, "Kafka has a controller", func() bool { return admin.TryCreate(probe.NewTopic(1, nil)).ErrorCode == 0 })
	// Kafka refuses a group to version 1 of OffsetFetch with an answer that has no partition, and so no error.
	offsetFetch := &attempts[slices.IndexFunc(attempts, func(a attempt) bool { return a.String() == "OffsetFetch" })]
	offsetFetch.versions = append(from(2, 7), 0)
	defer func() { offsetFetch.versions = nil }()
	t.Run("walk", func(t *testing.T) { walk(t, s) })
	t.Run("mixed", func(t *testing.T) { mixAllowedAndDenied(t, s) })
}
