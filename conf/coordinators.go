package conf

import "time"

// Groups is how the group coordinator treats members and their offsets.
type Groups struct {
	MinSessionTimeout, MaxSessionTimeout time.Duration
	InitialRebalanceDelay                time.Duration
	MaxSize                              int

	MaxMetadataBytes       int
	CommitTimeout          time.Duration
	Retention              time.Duration
	RetentionCheckInterval time.Duration
}

func (r *reader) groups() Groups {
	const centuryOfMinutes = 100 * 366 * 24 * 60 // more would overflow a time.Duration
	return Groups{
		MinSessionTimeout:      r.millis("group.min.session.timeout.ms"),
		MaxSessionTimeout:      r.millis("group.max.session.timeout.ms"),
		InitialRebalanceDelay:  r.millis("group.initial.rebalance.delay.ms"),
		MaxSize:                int(r.int32("group.max.size")),
		MaxMetadataBytes:       int(r.int32("offset.metadata.max.bytes")),
		CommitTimeout:          r.millis("offsets.commit.timeout.ms"),
		Retention:              time.Duration(min(r.int32("offsets.retention.minutes"), centuryOfMinutes)) * time.Minute,
		RetentionCheckInterval: r.millis("offsets.retention.check.interval.ms"),
	}
}

// Transactions is how the transaction coordinator treats producers.
type Transactions struct {
	MaxTimeout              time.Duration
	IDExpiration            time.Duration
	ExpirationCheckInterval time.Duration
}

func (r *reader) transactions() Transactions {
	return Transactions{
		MaxTimeout:              r.millis("transaction.max.timeout.ms"),
		IDExpiration:            r.millis("transactional.id.expiration.ms"),
		ExpirationCheckInterval: r.millis("transaction.remove.expired.transaction.cleanup.interval.ms"),
	}
}
