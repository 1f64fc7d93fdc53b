package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/magiconair/properties"

	"gregor/protocol"
	"gregor/storage/vfs"
	"gregor/zkclient"
)

const (
	metaPropertiesFile    = "meta.properties"
	partitionMetadataFile = "partition.metadata"

	// NoBrokerID is the broker id of a log dir that no broker has claimed.
	NoBrokerID = -1
)

// Identity is what a log dir's meta.properties says. Absent ids are zero.
type Identity struct {
	Dir       string
	BrokerID  int32
	ClusterID string
	DiskID    zkclient.UUID
}

func readIdentity(fsys vfs.FS, dir string) (Identity, error) {
	identity := Identity{Dir: dir, BrokerID: NoBrokerID}
	data, err := vfs.ReadFile(fsys, filepath.Join(dir, metaPropertiesFile))
	if errors.Is(err, fs.ErrNotExist) {
		return identity, nil
	} else if err != nil {
		return identity, err
	}
	p, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(data)
	if err != nil {
		return identity, fmt.Errorf("%s: %w", metaPropertiesFile, err)
	}
	get := func(key string) string { return strings.TrimSpace(p.GetString(key, "")) }
	if version := get("version"); version != "0" {
		return identity, fmt.Errorf("%s has version %q where a ZooKeeper-mode broker writes 0 (KRaft writes 1)", metaPropertiesFile, version)
	}
	brokerID, err := strconv.ParseInt(get("broker.id"), 10, 32)
	if err != nil {
		return identity, fmt.Errorf("%s has broker.id %q", metaPropertiesFile, get("broker.id"))
	}
	identity.BrokerID, identity.ClusterID = int32(brokerID), get("cluster.id")
	if diskID := get("directory.id"); diskID != "" {
		if identity.DiskID, err = zkclient.ParseUUID(diskID); err != nil {
			return identity, fmt.Errorf("%s has directory.id %q", metaPropertiesFile, diskID)
		}
	}
	return identity, nil
}

// Identities returns what each log dir says of itself.
func (m *Manager) Identities() []Identity {
	identities := make([]Identity, len(m.dirs))
	for i, d := range m.dirs {
		identities[i] = d.identity
	}
	return identities
}

// Claim writes the broker's and cluster's ids, and a new disk id, into each log
// dir that lacks one. The caller has checked that none names another.
func (m *Manager) Claim(brokerID int32, clusterID string) error {
	for _, d := range m.dirs {
		identity := Identity{Dir: d.path, BrokerID: brokerID, ClusterID: clusterID, DiskID: d.identity.DiskID}
		if identity.DiskID == (zkclient.UUID{}) {
			identity.DiskID, d.adopted = zkclient.NewUUID(), true
		}
		if identity == d.identity {
			continue
		}
		p := properties.NewProperties()
		p.DisableExpansion, p.WriteSeparator = true, "="
		p.MustSet("version", "0")
		p.MustSet("broker.id", strconv.Itoa(int(brokerID)))
		p.MustSet("cluster.id", clusterID)
		p.MustSet("directory.id", identity.DiskID.String())
		var text bytes.Buffer
		_, _ = p.Write(&text, properties.UTF8) // a buffer does not fail
		if err := vfs.Replace(d.fs, filepath.Join(d.path, metaPropertiesFile), &text); err != nil {
			return fmt.Errorf("cannot write to log dir %s: %w", d.path, err)
		}
		d.identity = identity
	}
	return nil
}

const topicIDPrefix = "version: 0\ntopic_id: "

func encodeTopicID(id protocol.TopicID) []byte { return []byte(topicIDPrefix + id.String()) }

// readTopicID returns zero if the file is absent, or was torn before its first sync.
func (d *logDir) readTopicID(tp protocol.TopicPartition) (protocol.TopicID, error) {
	data, err := vfs.ReadFile(d.fs, filepath.Join(d.path, tp.String(), partitionMetadataFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return protocol.TopicID{}, err
	}
	text := strings.ReplaceAll(string(data), "\r", "")
	if id, err := zkclient.ParseUUID(strings.TrimSpace(strings.TrimPrefix(text, topicIDPrefix))); err == nil {
		return id, nil
	}
	return protocol.TopicID{}, nil
}

func (d *logDir) writeTopicID(tp protocol.TopicPartition, id protocol.TopicID) error {
	return vfs.Replace(d.fs, filepath.Join(d.path, tp.String(), partitionMetadataFile), bytes.NewReader(encodeTopicID(id)))
}
