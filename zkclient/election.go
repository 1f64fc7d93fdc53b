package zkclient

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/go-zookeeper/zk"
)

type controllerJSON struct {
	Version   int    `json:"version"`
	BrokerID  int32  `json:"brokerid"`
	Timestamp string `json:"timestamp"`
}

// Term is one spell as controller. Each of its writes checks that no election
// has happened since, and fails with ErrFenced otherwise.
type Term struct {
	// Epoch is the controller epoch.
	Epoch int32

	session      *Session
	epochVersion int32
	electedAt    int64 // the zxid of the election
}

// Elect stands for controller and blocks until it wins. It takes /controller and
// raises the controller epoch in one write.
func (s *Session) Elect(ctx context.Context, brokerID int32) (*Term, error) {
	w := s.NewWatcher()
	defer w.Close()
	for {
		seat, err := w.get(ctx, controllerPath)
		switch {
		case isAbsent(err):
			err = s.claimSeat(ctx, brokerID)
		case err != nil:
		case seat.stat.EphemeralOwner != s.id:
			err = w.wait(ctx)
		default:
			epoch, stat, readErr := s.controllerEpoch(ctx)
			if readErr != nil {
				return nil, readErr
			}
			if stat.Mzxid == seat.stat.Czxid {
				return &Term{Epoch: epoch, session: s, epochVersion: stat.Version, electedAt: stat.Mzxid}, nil
			}
			// The epoch has been written since we won, so we must win again.
			err = s.Resign(ctx)
		}
		if err != nil && !isConflict(err) {
			return nil, err
		}
	}
}

func (s *Session) claimSeat(ctx context.Context, brokerID int32) error {
	epoch, stat, err := s.controllerEpoch(ctx)
	if err != nil {
		return err
	}
	_, err = s.commit(ctx,
		ephemeralOp(controllerPath, encode(controllerJSON{Version: 1, BrokerID: brokerID, Timestamp: timestamp()})),
		putOp(controllerEpochPath, []byte(decimal(epoch+1)), stat.Version))
	return err
}

// controllerEpoch returns 0 and NoVersion before the first election.
func (s *Session) controllerEpoch(ctx context.Context) (int32, zk.Stat, error) {
	n, err := s.get(ctx, controllerEpochPath)
	if isAbsent(err) {
		return 0, zk.Stat{Version: NoVersion}, nil
	}
	if err != nil {
		return 0, zk.Stat{}, err
	}
	epoch, err := parseIndex(strings.TrimSpace(string(n.data)))
	if err != nil || epoch == math.MaxInt32 {
		return 0, zk.Stat{}, n.malformed("%q is not an epoch; set it to a number above the last controller's", n.data)
	}
	return epoch, n.stat, nil
}

// Resign gives up /controller if this session holds it.
func (s *Session) Resign(ctx context.Context) error {
	for {
		ops, err := s.deposeOps(ctx, s.id)
		if err != nil || len(ops) == 0 {
			return err
		}
		if _, err := s.commit(ctx, ops...); !isConflict(err) {
			return err
		}
	}
}

// deposeOps returns the operations that remove /controller if the given session
// holds it. They conflict if anyone is elected meanwhile.
func (s *Session) deposeOps(ctx context.Context, owner int64) ([]op, error) {
	// This is read first, so that it is no newer than /controller.
	epochVersion, err := s.version(ctx, controllerEpochPath)
	if err != nil {
		return nil, err
	}
	seat, err := s.get(ctx, controllerPath)
	if err != nil && !isAbsent(err) {
		return nil, err
	}
	if isAbsent(err) || seat.stat.EphemeralOwner != owner {
		return nil, nil
	}
	remove := deleteOp(controllerPath, seat.stat.Version)
	if epochVersion == NoVersion {
		return []op{createOp(controllerEpochPath, []byte("0")), remove}, nil
	}
	return []op{checkOp(controllerEpochPath, epochVersion), remove}, nil
}

// CheckTerm returns ErrFenced if the term has lost /controller, and watches it.
func (w *Watcher) CheckTerm(ctx context.Context, term *Term) error {
	seat, err := w.get(ctx, controllerPath)
	if isAbsent(err) || err == nil && seat.stat.Czxid != term.electedAt {
		return ErrFenced
	}
	return err
}

// SkipEpochs ends the term, and has the next election leave out so many epochs.
// It fails with ErrFenced if there has been an election already.
func (t *Term) SkipEpochs(ctx context.Context, count int32) error {
	if t.Epoch >= math.MaxInt32-count-1 {
		return errors.New("the controller epoch can go no higher")
	}
	_, err := t.commit(ctx, []op{setOp(controllerEpochPath, []byte(decimal(t.Epoch+count)), t.epochVersion)})
	return err
}

// commit is Session.commit behind the fence. Results and refusals are numbered
// as ops are.
func (t *Term) commit(ctx context.Context, ops []op) ([]zk.MultiResponse, error) {
	results, err := t.session.commit(ctx, append([]op{checkOp(controllerEpochPath, t.epochVersion)}, ops...)...)
	if r, refused := errors.AsType[*refusal](err); refused {
		if r.index == 0 {
			return nil, ErrFenced
		}
		r.index--
	}
	if err != nil {
		return nil, err
	}
	return results[1:], nil
}

// outcome is what became of one of the changes given to commitEach.
type outcome struct {
	applied bool
	stat    *zk.Stat // from its last operation, if that set data
	// err is why it was refused. A change that is not applied and has no error
	// shared a write with one that was refused.
	err error
}

// commitEach applies independent changes, each atomically, in order and in as
// few writes as their size allows.
func (t *Term) commitEach(ctx context.Context, changes [][]op) ([]outcome, error) {
	outcomes := make([]outcome, len(changes))
	for next := 0; next < len(changes); {
		var ops []op
		var owners []int // the change to which each operation belongs
		for size := 0; next < len(changes); next++ {
			if size += t.session.size(changes[next]); size > batchBytes && len(ops) > 0 {
				break
			}
			for _, o := range changes[next] {
				ops, owners = append(ops, o), append(owners, next)
			}
		}
		results, err := t.commit(ctx, ops)
		if r, refused := errors.AsType[*refusal](err); refused {
			outcomes[owners[r.index]].err = err
		} else if errors.Is(err, ErrTooLarge) {
			outcomes[owners[0]].err = err // one so large is alone in its write
		} else if err != nil {
			return nil, err
		}
		for i, result := range results {
			outcomes[owners[i]] = outcome{applied: true, stat: result.Stat}
		}
	}
	return outcomes, nil
}
