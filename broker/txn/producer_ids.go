package txn

import (
	"context"

	"gregor/zkclient"
)

// producerIDs hands out ids that no other producer of the cluster has had.
type producerIDs struct {
	allocate func(context.Context) (zkclient.ProducerIDBlock, error)
	// unused holds the rest of the block. Taking it out is the lock, one that a caller can give up waiting for.
	unused chan zkclient.ProducerIDBlock
}

// newProducerIDs returns ids from the blocks that allocate reserves.
func newProducerIDs(allocate func(context.Context) (zkclient.ProducerIDBlock, error)) *producerIDs {
	ids := &producerIDs{allocate: allocate, unused: make(chan zkclient.ProducerIDBlock, 1)}
	ids.unused <- zkclient.ProducerIDBlock{First: 0, Last: -1}
	return ids
}

func (ids *producerIDs) next(ctx context.Context) (int64, error) {
	var block zkclient.ProducerIDBlock
	select {
	case block = <-ids.unused:
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	defer func() { ids.unused <- block }()
	if block.First > block.Last {
		next, err := ids.allocate(ctx)
		if err != nil {
			return 0, err
		}
		block = next
	}
	block.First++
	return block.First - 1, nil
}
