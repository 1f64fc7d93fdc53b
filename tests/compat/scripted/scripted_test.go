//go:build compat

package scripted

import (
	"slices"
	"testing"

	"gregor/conf"
	"gregor/tests/internal/probe"
)

func TestClients(t *testing.T) {
	for _, c := range clients {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, c)
			t.Run("codecs", s.testCodecs)
			t.Run("rebalance", s.testRebalance)
			if c.transactions {
				t.Run("transactions", s.testTransactions)
			}
			for _, mechanism := range []string{conf.Plain, conf.ScramSHA256, conf.ScramSHA512} {
				t.Run(mechanism, func(t *testing.T) { s.testLogin(t, mechanism) })
			}
			t.Run("wrong password", s.testWrongPassword)
		})
	}
}

func (s site) testCodecs(t *testing.T) {
	j := s.newJob(t)
	var sent []record
	for round, codec := range s.codecs {
		sent = append(sent, s.produce(t, j, codec, round*perRound)...)
	}
	// A client that misjudges a broker's version sends no compressed batch, and says little about it.
	stored := probe.Broker{Cluster: s.cluster}.Stored(t, j.Topic)
	probe.Equal(t, "stored records", len(probe.Records(stored)), len(s.codecs)*perRound)
	for _, batch := range stored {
		probe.Equal(t, "the stored format", batch.Magic, 2)
		probe.Equal(t, "the stored codec", batch.Codec, s.codecs[batch.Records[0].Offset/perRound])
	}
	sameRecords(t, "records read", s.consume(t, j, len(s.codecs)*perRound), sent)
}

func (s site) testRebalance(t *testing.T) {
	j := s.newJob(t)
	round := func(n int) []record {
		sent := s.produce(t, j, probe.Uncompressed, n*perRound)
		s.awaitCommits(t, j, (n+1)*perRound)
		return sent
	}
	first := s.run(t, "consume", j)
	before := round(0)

	second := s.run(t, "consume", j)
	probe.Eventually(t, "each member has half of the partitions", func() bool {
		return len(first.assignment()) == partitions/2 && len(second.assignment()) == partitions/2
	})
	firstHalf, secondHalf := first.assignment(), second.assignment()
	shared := round(1)
	sameRecords(t, "records read by the first member", first.finish(), slices.Concat(before, within(firstHalf, shared)))

	after := round(2)
	sameRecords(t, "records read by the second member", second.finish(), slices.Concat(within(secondHalf, shared), after))
}

func (s site) testTransactions(t *testing.T) {
	j, copied := s.newJob(t), s.newJob(t)
	sent := s.produce(t, j, probe.Uncompressed, 0)
	j.Output, j.Count = copied.Topic, len(sent)
	s.run(t, "transact", j).finish()
	s.awaitCommits(t, j, perRound)

	// Each transaction ends in a marker. A round that follows shows that the reader has passed the aborted one.
	const end = 2 * (perRound + 1)
	probe.Eventually(t, "both transactions have ended", func() bool {
		stable, err := s.admin.ListCommittedOffsets(t.Context(), copied.Topic)
		return err == nil && allAt(stable.Offsets(), end)
	})
	later := s.produce(t, copied, probe.Uncompressed, end)
	sameRecords(t, "committed records", s.consume(t, copied, end+perRound), slices.Concat(sent, later))
}

func (s site) testLogin(t *testing.T, mechanism string) {
	j := s.secured(s.newJob(t), mechanism, password)
	sent := s.produce(t, j, probe.Uncompressed, 0)
	sameRecords(t, "records read", s.consume(t, j, perRound), sent)
}

func (s site) testWrongPassword(t *testing.T) {
	j := s.secured(s.newJob(t), conf.ScramSHA512, "not "+password)
	producer := s.startProducer(t, j, probe.Uncompressed, newRound(0)[:1])
	probe.Eventually(t, "the client tells of the refusal", func() bool { return producer.hasLogged(s.refusal) })
}
