package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gregor/storage"
	"gregor/zkclient"
)

// hasHistory reports whether the log dirs belong to a cluster already.
func (b *Broker) hasHistory() bool {
	return len(b.logs.Partitions()) > 0 || slices.ContainsFunc(b.logs.Identities(), func(id storage.Identity) bool { return id.ClusterID != "" })
}

// identify settles which broker of which cluster this is, and records that in
// the log dirs. They are written last, so a refused start leaves them as they were.
func (b *Broker) identify(ctx context.Context, session *zkclient.Session) (err error) {
	if err := b.adoptBrokerID(); err != nil {
		return err
	}
	if b.clusterID, err = b.checkCluster(ctx, session); err != nil {
		return err
	}
	if err := session.CreateBasePaths(ctx); err != nil {
		return err
	}
	if b.settings.ID == storage.NoBrokerID {
		if !b.settings.IDGeneration {
			return errors.New("the broker has no id: set broker.id, or broker.id.generation.enable=true")
		}
		if b.settings.ID, err = session.GenerateBrokerID(ctx, b.settings.ReservedMaxID); err != nil {
			return err
		}
	}
	if err := b.awaitVacancy(ctx, session); err != nil {
		return err
	}
	return b.logs.Claim(b.settings.ID, b.clusterID)
}

// adoptBrokerID takes the id from the log dirs if the settings have none, and checks that they all agree.
func (b *Broker) adoptBrokerID() error {
	for _, dir := range b.logs.Identities() {
		if b.settings.ID == storage.NoBrokerID {
			b.settings.ID = dir.BrokerID
		}
		if dir.BrokerID != storage.NoBrokerID && dir.BrokerID != b.settings.ID {
			return fmt.Errorf("log dir %s belongs to broker %d, and this is broker %d: set broker.id=%[2]d, or change log.dirs", dir.Dir, dir.BrokerID, b.settings.ID)
		}
	}
	return nil
}

// checkCluster returns the id of ZooKeeper's cluster, if it is the one that the log dirs belong to.
// Joining another would make every log here unknown to it.
func (b *Broker) checkCluster(ctx context.Context, session *zkclient.Session) (string, error) {
	if !b.hasHistory() {
		return session.EnsureClusterID(ctx)
	}
	connect := b.settings.ZooKeeper.Connect
	clusterID, err := session.ClusterID(ctx)
	if errors.Is(err, zkclient.ErrNotFound) {
		return "", refusal{fmt.Errorf("the log dirs belong to a cluster, and ZooKeeper at %s holds none: check zookeeper.connect and its chroot, or start anew with empty log.dirs", connect)}
	} else if err != nil {
		return "", err
	}
	for _, dir := range b.logs.Identities() {
		if dir.ClusterID != "" && dir.ClusterID != clusterID {
			return "", refusal{fmt.Errorf("log dir %s belongs to cluster %q, and ZooKeeper at %s holds cluster %q: check zookeeper.connect and its chroot, or change log.dirs", dir.Dir, dir.ClusterID, connect, clusterID)}
		}
	}
	return clusterID, nil
}

// refusal is a reason not to be in the cluster that trying again would not change.
type refusal struct{ error }
