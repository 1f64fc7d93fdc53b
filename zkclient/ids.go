package zkclient

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/go-zookeeper/zk"
)

// producerIDBlockSize is how many producer ids a broker takes at a time.
const producerIDBlockSize = 1000

type clusterIDJSON struct {
	Version string `json:"version"`
	ID      string `json:"id"`
}

// ClusterID returns the cluster's id, or ErrNotFound if it has none yet. Kafka
// makes it from a UUID but accepts any text.
func (s *Session) ClusterID(ctx context.Context) (string, error) {
	n, err := s.get(ctx, clusterIDPath)
	if err != nil {
		return "", err
	}
	var stored struct{ ID string }
	if err := n.decode(&stored); err != nil {
		return "", err
	}
	if stored.ID == "" {
		return "", n.malformed("it has no id")
	}
	return stored.ID, nil
}

// EnsureClusterID returns the cluster's id, and first gives it one if need be.
func (s *Session) EnsureClusterID(ctx context.Context) (string, error) {
	if id, err := s.ClusterID(ctx); !isAbsent(err) {
		return id, err
	}
	data := encode(clusterIDJSON{Version: "1", ID: NewUUID().String()})
	if _, err := s.commitUnderBase(ctx, createOp(clusterIDPath, data)); err != nil && !isTaken(err) {
		return "", err
	}
	return s.ClusterID(ctx)
}

// GenerateBrokerID returns an id that it has never returned before, above
// reservedMax (reserved.broker.max.id).
func (s *Session) GenerateBrokerID(ctx context.Context, reservedMax int32) (int32, error) {
	// The znode's version is the counter. A repeated write only skips an id.
	bump := setOp(brokerSequencePath, []byte{}, anyVersion)
	results, err := s.commit(ctx, bump)
	if errors.Is(err, zk.ErrNoNode) {
		if err = s.CreateBasePaths(ctx); err == nil {
			results, err = s.commit(ctx, bump)
		}
	}
	if err != nil {
		return 0, err
	}
	id := int64(reservedMax) + int64(results[0].Stat.Version)
	if id > math.MaxInt32 {
		return 0, fmt.Errorf("no broker id is left above %d; lower reserved.broker.max.id or set broker.id", reservedMax)
	}
	return int32(id), nil
}

// ProducerIDBlock is a range of producer ids, both ends included.
type ProducerIDBlock struct{ First, Last int64 }

type producerIDBlockJSON struct {
	Version int    `json:"version"`
	Broker  int32  `json:"broker"`
	Start   int64  `json:"block_start,string"`
	End     *int64 `json:"block_end,string"`
}

// AllocateProducerIDs takes the next block of producer ids for a broker.
func (s *Session) AllocateProducerIDs(ctx context.Context, brokerID int32) (ProducerIDBlock, error) {
	for {
		first, version, err := s.nextProducerID(ctx)
		if err != nil {
			return ProducerIDBlock{}, err
		}
		block := ProducerIDBlock{First: first, Last: first + producerIDBlockSize - 1}
		data := encode(producerIDBlockJSON{Version: 1, Broker: brokerID, Start: block.First, End: &block.Last})
		// After a lost reply the block may be ours, but another process with this
		// broker id would have written the same bytes, so it is left unused.
		if _, err = s.commit(ctx, putOp(producerIDBlockPath, data, version)); err == nil {
			return block, nil
		} else if !isConflict(err) {
			return ProducerIDBlock{}, err
		}
	}
}

// nextProducerID returns the first id not handed out, and the znode's version.
func (s *Session) nextProducerID(ctx context.Context) (id int64, version int32, err error) {
	n, err := s.get(ctx, producerIDBlockPath)
	if isAbsent(err) {
		return 0, NoVersion, nil
	}
	if err != nil || len(n.data) == 0 { // Kafka creates it empty
		return 0, n.stat.Version, err
	}
	var latest producerIDBlockJSON
	if err := n.decode(&latest); err != nil {
		return 0, 0, err
	}
	if latest.End == nil || *latest.End < 0 || *latest.End > math.MaxInt64-producerIDBlockSize {
		return 0, 0, n.malformed("block_end is missing or leaves no ids")
	}
	return *latest.End + 1, n.stat.Version, nil
}
