package storage

import "gregor/protocol"

// A log never forgets a producer to make room, since its retry would then be stored twice.
// The leader refuses new ones instead. Followers and recovery take whatever a leader did.

// countProducers brings the broker's totals up to date with this log's. It needs writeMu.
func (l *Log) countProducers() {
	count := len(l.producers.byID)
	if l.closed.Load() {
		count = 0
	}
	if count != l.countedProducers {
		l.dir.manager.producers.Add(int64(count - l.countedProducers))
		l.countedProducers = count
	}
	if count < l.ownProducers {
		l.dir.manager.ownProducers.Add(int64(count - l.ownProducers))
		l.ownProducers = count
	}
}

// takeOnProducer returns why the log has no room for another producer, or else counts it in the run.
func (l *Log) takeOnProducer(id int64) (err error) {
	m := l.dir.manager
	limits, here := &m.options.Limits, len(l.producers.byID)+l.run.newProducers
	// A partition may have no more than is left, so that a flood in some leaves room for the others.
	left := limits.ProducersPerBroker - int(m.producers.Load()) - l.run.newProducers
	// A replica that copies or recovers weeks of log finds all their producers recent. That must not shut out the living.
	reserved := limits.ProducersPerBroker/4 - int(m.ownProducers.Load())
	switch {
	case limits.ProducersPerPartition > 0 && here >= limits.ProducersPerPartition:
		err = protocol.Errorf(protocol.PolicyViolation, "%v refuses the new producer %d: it remembers max.producer.ids.per.partition=%d",
			l.partition, id, limits.ProducersPerPartition)
	case limits.ProducersPerBroker > 0 && here >= left && l.ownProducers >= reserved:
		err = protocol.Errorf(protocol.PolicyViolation, "%v refuses the new producer %d: it remembers %d, which is its share of max.producer.ids.per.broker=%d",
			l.partition, id, here, limits.ProducersPerBroker)
	default:
		l.run.newProducers++
		l.ownProducers++
		m.ownProducers.Add(1)
		return nil
	}
	m.refusals.Do(func() { l.logger.Warn(err) })
	return err
}
