package zkclient

import (
	"context"
)

// Eviction records that one broker removed another's registration, believing it dead.
type Eviction struct {
	// Epoch is that of the registration.
	Epoch int64 `json:"broker_epoch"`
	By    int32 `json:"by"`
}

// Evict removes a Gregor broker's registration without waiting for its session
// to expire, and in the same write ends that session's controllership and
// records the eviction. It does nothing, and reports false, if the registration
// is no longer suspect's, or is spared from brokers other than its own next life.
func (s *Session) Evict(ctx context.Context, suspect Broker, by int32) (bool, error) {
	return s.amendRegistration(ctx, suspect, func(present Broker, knownVersion int32) ([]op, error) {
		if present.Spared && by != present.ID {
			return nil, nil
		}
		remove, err := s.removalOps(ctx, present)
		record := storedBroker(present)
		record.Evicted = &Eviction{Epoch: present.Epoch, By: by}
		return append(remove, putOp(knownBrokerPath(present.ID), encode(record), knownVersion)), err
	})
}

// EndSparing lets a registration be evicted again, if it is still there.
func (s *Session) EndSparing(ctx context.Context, id int32, epoch int64) error {
	_, err := s.amendRegistration(ctx, Broker{ID: id, Epoch: epoch}, func(present Broker, knownVersion int32) ([]op, error) {
		if !present.Spared {
			return nil, nil
		}
		present.Spared = false
		data := encodeBroker(present)
		return []op{putOp(knownBrokerPath(id), data, knownVersion), setOp(brokerPath(id), data, present.version)}, nil
	})
	return err
}

// amendRegistration commits what amend returns, if anything, while a Gregor broker is
// registered with this id and epoch. The write must be conditional on knownVersion, for the reason that register gives.
func (s *Session) amendRegistration(ctx context.Context, broker Broker, amend func(present Broker, knownVersion int32) ([]op, error)) (bool, error) {
	for {
		knownVersion, err := s.version(ctx, knownBrokerPath(broker.ID))
		if err != nil {
			return false, err
		}
		present, err := s.Broker(ctx, broker.ID)
		if isAbsent(err) || err == nil && (present.Epoch != broker.Epoch || !present.IsGregor()) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		ops, err := amend(present, knownVersion)
		if err != nil || len(ops) == 0 {
			return false, err
		}
		if _, err := s.commitUnderBase(ctx, ops...); !isConflict(err) {
			return err == nil, err
		}
	}
}

// removalOps returns the operations that remove a registration, and /controller if its session holds that.
func (s *Session) removalOps(ctx context.Context, present Broker) ([]op, error) {
	depose, err := s.deposeOps(ctx, present.Session)
	return append(depose, deleteOp(brokerPath(present.ID), present.version)), err
}

// LastEviction returns nil unless a broker's latest registration ended in an eviction.
func (s *Session) LastEviction(ctx context.Context, id int32) (*Eviction, error) {
	n, err := s.get(ctx, knownBrokerPath(id))
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored brokerJSON
	_ = n.decode(&stored) // the next registration overwrites a malformed one
	return stored.Evicted, nil
}

// Controller returns the registration of the broker that is controller, or ErrNotFound.
func (s *Session) Controller(ctx context.Context) (Broker, error) {
	n, err := s.get(ctx, controllerPath)
	if err != nil {
		return Broker{}, err
	}
	var seat controllerJSON
	if err := n.decode(&seat); err != nil {
		return Broker{}, err
	}
	return s.Broker(ctx, seat.BrokerID)
}
