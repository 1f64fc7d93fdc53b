package zkclient

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"
)

// Paths are relative to the chroot.
const (
	deletionMarksPath     = "/admin/delete_topics"
	preferredElectionPath = "/admin/preferred_replica_election"
	reassignmentsPath     = "/admin/reassign_partitions"
	brokerIDsPath         = "/brokers/ids"
	brokerSequencePath    = "/brokers/seqid"
	topicsPath            = "/brokers/topics"
	clusterIDPath         = "/cluster/id"
	configChangesPath     = "/config/changes"
	topicConfigsPath      = "/config/topics"
	brokerConfigsPath     = "/config/brokers"
	deletedTopicsPath     = "/gregor/deleted_topics"
	controllerPath        = "/controller"
	controllerEpochPath   = "/controller_epoch"
	producerIDBlockPath   = "/latest_producer_id_block"
	isrNoticesPath        = "/isr_change_notification"
	logDirNoticesPath     = "/log_dir_event_notification"
	knownBrokersPath      = "/gregor/brokers"
	configNoticePrefix    = configChangesPath + "/config_change_"
)

// basePaths lists what Kafka's brokers create and its tools expect, and our own
// additions. Parents come before their children.
var basePaths = []string{
	"/admin", deletionMarksPath,
	"/brokers", brokerIDsPath, brokerSequencePath, topicsPath,
	"/cluster",
	"/config", configChangesPath, topicConfigsPath, brokerConfigsPath, "/config/clients", "/config/users",
	consumersPath,
	isrNoticesPath, logDirNoticesPath,
	"/gregor", knownBrokersPath, deletedTopicsPath,
}

func decimal(n int32) string { return strconv.Itoa(int(n)) }

func brokerPath(id int32) string       { return brokerIDsPath + "/" + decimal(id) }
func brokerConfigPath(id int32) string { return brokerConfigsPath + "/" + brokerEntity(id) }
func deletedTopicPath(id UUID) string  { return deletedTopicsPath + "/" + id.String() }
func knownBrokerPath(id int32) string  { return knownBrokersPath + "/" + decimal(id) }

// Escaping leaves a legal topic name as it is and keeps any other from reaching
// a different part of the tree.
func topicPath(topic string) string        { return topicsPath + "/" + url.PathEscape(topic) }
func topicConfigPath(topic string) string  { return topicConfigsPath + "/" + url.PathEscape(topic) }
func deletionMarkPath(topic string) string { return deletionMarksPath + "/" + url.PathEscape(topic) }

func partitionsPath(topic string) string { return topicPath(topic) + "/partitions" }

func partitionPath(p TopicPartition) string {
	return partitionsPath(p.Topic) + "/" + decimal(p.Partition)
}

func statePath(p TopicPartition) string { return partitionPath(p) + "/state" }

// CreateBasePaths creates those of the cluster's fixed znodes that are missing.
func (s *Session) CreateBasePaths(ctx context.Context) error {
	return s.createMissing(ctx, basePaths)
}

// enterChroot makes chroot the root of all later calls.
func (s *Session) enterChroot(ctx context.Context, chroot string, create bool) error {
	_, err := s.get(ctx, chroot)
	if create && isAbsent(err) {
		var lineage []string
		parent := ""
		for name := range strings.SplitSeq(chroot[1:], "/") {
			parent += "/" + name
			lineage = append(lineage, parent)
		}
		// What is above the chroot may come to be shared, and Secure sees to the chroot itself.
		err = s.createMissingWith(ctx, lineage, openACL)
	}
	if err != nil {
		return err
	}
	s.watches.setChroot(chroot)
	s.chroot = chroot
	return nil
}

// createMissing creates the absent ones among paths in a single write.
func (s *Session) createMissing(ctx context.Context, paths []string) error {
	return s.createMissingWith(ctx, paths, nil)
}

func (s *Session) createMissingWith(ctx context.Context, paths []string, acl []zk.ACL) error {
	for {
		present, err := readEach(ctx, paths, s.get)
		if err != nil {
			return err
		}
		var ops []op
		for _, path := range paths {
			if _, found := present.Found[path]; !found && present.Unreadable[path] == nil {
				ops = append(ops, op{kind: opCreate, path: path, acl: acl})
			}
		}
		if len(ops) == 0 {
			return nil
		}
		if _, err := s.commit(ctx, ops...); !isTaken(err) {
			return err
		}
	}
}
