package zkclient

import (
	"context"
	"fmt"
)

// ConflictError says that another session has registered the broker id.
type ConflictError struct{ Present Broker }

func (e *ConflictError) Error() string {
	where := ""
	if len(e.Present.Endpoints) > 0 {
		where = fmt.Sprintf(" at %q", e.Present.Endpoints[0].Address())
	}
	return fmt.Sprintf("broker id %d is registered%s by ZooKeeper session %#x", e.Present.ID, where, e.Present.Session)
}

// Register registers a broker for the life of the session, adds it to
// KnownBrokerIDs and returns its epoch. If this session has registered the id
// already, that is success; if another has, the error is a *ConflictError.
func (s *Session) Register(ctx context.Context, broker Broker) (epoch int64, err error) {
	return s.register(ctx, broker, nil)
}

// ReplaceRegistration is Register, but in the same write it removes stale, the
// registration of a Gregor broker that the caller knows to be dead, and ends that
// session's controllership. Any other registration is a *ConflictError.
func (s *Session) ReplaceRegistration(ctx context.Context, broker, stale Broker) (epoch int64, err error) {
	return s.register(ctx, broker, &stale)
}

// A delete can be conditional only on a version, and every new znode starts at
// the same one. Two things keep us from deleting a registration newer than the
// one we read: each of ours moves the version of the broker's permanent znode,
// and each is written up to version 2, where Kafka's are at 0 or 1.
func (s *Session) register(ctx context.Context, broker Broker, stale *Broker) (int64, error) {
	path, data := brokerPath(broker.ID), encodeBroker(broker)
	for {
		// This is read first, so that it is no newer than the registration.
		knownVersion, err := s.version(ctx, knownBrokerPath(broker.ID))
		if err != nil {
			return 0, err
		}
		ops := []op{putOp(knownBrokerPath(broker.ID), data, knownVersion)}

		n, err := s.get(ctx, path)
		if err != nil && !isAbsent(err) {
			return 0, err
		}
		if err == nil {
			present, _ := decodeBroker(broker.ID, n) // a malformed one conflicts like any other
			if present.Session == s.id {
				return present.Epoch, nil
			}
			if stale == nil || present.Epoch != stale.Epoch || !present.IsGregor() {
				return 0, &ConflictError{Present: present}
			}
			remove, err := s.removalOps(ctx, present)
			if err != nil {
				return 0, err
			}
			ops = append(ops, remove...)
		}

		ops = append(ops, ephemeralOp(path, data), setOp(path, data, 0), setOp(path, data, 1))
		results, err := s.commitUnderBase(ctx, ops...)
		if err == nil {
			return results[len(results)-1].Stat.Czxid, nil
		}
		if !isConflict(err) {
			return 0, err
		}
	}
}

// AwaitDeregistration blocks while the broker id is registered with the given
// epoch, and returns nil once that registration is gone or replaced. It serves to
// watch one's own registration and to wait out another's.
func (s *Session) AwaitDeregistration(ctx context.Context, id int32, epoch int64) error {
	w := s.NewWatcher()
	defer w.Close()
	for {
		n, err := w.get(ctx, brokerPath(id))
		if isAbsent(err) || err == nil && n.stat.Czxid != epoch {
			return nil
		}
		if err != nil {
			return err
		}
		if err := w.wait(ctx); err != nil {
			return err
		}
	}
}
