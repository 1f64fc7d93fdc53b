package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// handOverPatience bounds a controlled shutdown. What it leaves undone, failover does.
	handOverPatience = 3 * time.Second
	// handOverPause is the wait for a new controller, or for one to catch up.
	handOverPause = 20 * time.Millisecond
	// quorumPatience is how long ZooKeeper gets to show that it is up. No leader can move without it.
	quorumPatience = time.Second
)

// handOver has the controller move this broker's leaders elsewhere while it still serves.
func (b *Broker) handOver() {
	b.replicas.StopFollowing()
	ctx, cancel := context.WithTimeout(b.life, handOverPatience)
	defer cancel()
	for {
		session, _ := b.sessions.get()
		if session == nil {
			return // a fault has stopped the broker meanwhile
		}
		wanted, err := b.hasSuccessor(ctx, session)
		if wanted {
			err = b.requestShutdown(ctx, session)
		}
		if err == nil {
			return
		}
		if !wanted || !pause(ctx, handOverPause) {
			b.logger.WithError(err).Warn("Stopping without a controlled shutdown")
			return
		}
	}
}

// hasSuccessor reports whether the broker is in a cluster with others.
func (b *Broker) hasSuccessor(ctx context.Context, session *zkclient.Session) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, quorumPatience)
	defer cancel()
	live, err := session.Brokers(ctx)
	if err != nil {
		return false, fmt.Errorf("ZooKeeper is out of reach: %w", err)
	}
	return len(live) > 1 && hasEpoch(live, b.member.epoch.Load()), nil
}

func (b *Broker) requestShutdown(ctx context.Context, session *zkclient.Session) error {
	controller, err := session.Controller(ctx)
	if errors.Is(err, zkclient.ErrNotFound) {
		return errors.New("there is no controller")
	} else if err != nil {
		return err
	}
	conn, err := b.dialBroker(ctx, controller)
	if err != nil {
		return err
	}
	defer conn.Close()
	request := &kmsg.ControlledShutdownRequest{BrokerID: b.settings.ID, BrokerEpoch: b.member.epoch.Load()}
	answer, err := protocol.NewConn(conn, fmt.Sprintf("broker-%d", b.settings.ID)).Request(ctx, request)
	if err != nil {
		return err
	}
	response := answer.(*kmsg.ControlledShutdownResponse)
	if code := protocol.Code(response.ErrorCode); code != protocol.None {
		return fmt.Errorf("broker %d, the controller, answered: %w", controller.ID, code)
	}
	if remaining := response.PartitionsRemaining; len(remaining) > 0 {
		b.logger.Warnf("%d partitions, such as %s-%d, have no other replica in sync, and are offline until this broker returns",
			len(remaining), remaining[0].Topic, remaining[0].Partition)
	}
	return nil
}
