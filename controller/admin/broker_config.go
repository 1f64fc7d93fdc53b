package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"gregor/conf"
	"gregor/protocol"
	"gregor/zkclient"
)

// LiveSettings lays what ZooKeeper holds now over the settings that a broker was started with.
func LiveSettings(ctx context.Context, session *zkclient.Session, static *conf.Broker) (*conf.Broker, error) {
	stored, err := session.BrokerConfigs(ctx, []int32{static.ID, zkclient.AllBrokers})
	if err != nil {
		return nil, err
	}
	return static.With(conf.Dynamic{
		Own: stored.Found[static.ID], Cluster: stored.Found[zkclient.AllBrokers],
		Unreadable: errors.Join(stored.Unreadable[static.ID], stored.Unreadable[zkclient.AllBrokers]),
	}), nil
}

// BrokerNamed returns the id that a resource's name stands for. No name is zkclient.AllBrokers.
func BrokerNamed(name string) (int32, error) {
	if name == "" {
		return zkclient.AllBrokers, nil
	}
	id, err := strconv.ParseUint(name, 10, 31)
	if err != nil {
		return 0, protocol.Errorf(protocol.InvalidRequest, "%q is not a broker's id; give a number from 0 up", name)
	}
	return int32(id), nil
}

// EditBrokerConfig changes the dynamic settings of a broker or of zkclient.AllBrokers, all or none, and tells
// the brokers. The broker may be down. If it has never joined, settings can be removed but not added.
func EditBrokerConfig(ctx context.Context, session *zkclient.Session, id int32, edit ConfigEdit, validateOnly bool) error {
	subject := "the settings of all brokers"
	var stranger bool
	if id != zkclient.AllBrokers {
		subject = fmt.Sprintf("the settings of broker %d", id)
		cluster, err := readCluster(ctx, session)
		if err != nil {
			return sessionError(subject, err)
		}
		stranger = !cluster.has(id)
	}
	err := session.UpdateBrokerConfig(ctx, id, edit.checked(validateOnly, func(changed map[string]string) error {
		if stranger && len(changed) > 0 {
			return protocol.Errorf(protocol.InvalidRequest, "broker %d has never joined this cluster; check the id, or start it first", id)
		}
		if err := conf.ValidateDynamic(changed, id == zkclient.AllBrokers); err != nil {
			return protocol.Errorf(protocol.InvalidConfig, "%v", err)
		}
		return nil
	}))
	if errors.Is(err, errOnlyValidating) {
		return nil
	}
	return sessionError(subject, err)
}

// NoteDrained fills in the Drained field of each broker.
func NoteDrained(ctx context.Context, session *zkclient.Session, brokers []zkclient.Broker) error {
	ids := make([]int32, len(brokers))
	for i, broker := range brokers {
		ids[i] = broker.ID
	}
	drained, err := drainedAmong(ctx, session, ids)
	for i, broker := range brokers {
		brokers[i].Drained = slices.Contains(drained, broker.ID)
	}
	return err
}

func drainedAmong(ctx context.Context, session *zkclient.Session, ids []int32) ([]int32, error) {
	stored, err := session.BrokerConfigs(ctx, ids)
	return slices.DeleteFunc(slices.Clone(ids), func(id int32) bool { return !conf.IsDrained(stored.Found[id]) }), err
}
