package network

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/conf"
	"gregor/protocol"
)

const (
	// ownDecodedBytes is what a connection may decode at once without accounting for it. Most requests take less.
	ownDecodedBytes = 16 << 10
	// roundDecodedBytes ends a round of requests that arrived together.
	roundDecodedBytes = 1 << 20
	// clusterFactor raises the limit on elements for UpdateMetadata, which describes the whole cluster, however small the broker.
	clusterFactor = 4
)

// OnTrim names a function that drops what the handler keeps of earlier requests for reuse, and reports whether
// it could. Await calls it when the connection goes quiet or memory is short. Until then that memory stays accounted for.
func (c *Conn) OnTrim(trim func() bool) { c.trim = trim }

// weigh returns the memory that handling a frame will take.
func (c *Conn) weigh(frame []byte) (int, error) {
	if c.stage == BareTokens {
		return 0, nil
	}
	if elements, ok := protocol.WeighUsualProduce(frame); ok {
		return elements * conf.ElementBytes, nil
	}
	request, err := protocol.ParseRequest(frame)
	if err != nil {
		return 0, nil //nolint:nilerr // the handler finds it again, and answers if there is an answer to it
	}
	most := c.server.limits.MaxRequestElements
	if request.API.Key == kmsg.UpdateMetadata {
		most *= clusterFactor
	}
	elements, err := request.Weigh(most)
	return elements * conf.ElementBytes, err
}

// changesKind reports that memory is held for requests of another kind than this frame's. It would be
// of no use to it, and a request that waits, such as the JoinGroup after a commit, could be cut off for it.
func (c *Conn) changesKind(frame []byte) bool {
	return c.decoded.held() > 0 && (c.stage != Authenticated || keyOf(frame) != c.lastKey)
}

// joinRound reports whether there is memory to hand for one more request in the round.
func (c *Conn) joinRound(bytes int) bool {
	bytes += c.roundBytes
	if bytes > max(ownDecodedBytes, c.decoded.held()) && (bytes > roundDecodedBytes || !c.decoded.trySpare(protocol.BufferSize(bytes))) {
		return false
	}
	c.roundBytes = bytes
	return true
}

// beginRound waits for the memory that the first request of a round takes.
func (c *Conn) beginRound(bytes int) error {
	if c.roundBytes = bytes; bytes <= max(ownDecodedBytes, c.decoded.held()) || c.decoded.try(bytes) {
		return nil
	}
	c.TrimDecoded()
	c.decoded.trim(0)
	return c.decoded.await(bytes)
}

// TrimDecoded gives back the memory of the requests so far, which the handler must have done with.
func (c *Conn) TrimDecoded() {
	if c.decoded.held() > 0 && (c.trim == nil || c.trim()) {
		c.decoded.regular = true
		c.decoded.trim(0)
	}
}
