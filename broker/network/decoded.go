package network

import (
	"gregor/conf"
	"gregor/protocol"
)

const (
	// ownDecodedBytes is what a connection may decode at once without accounting for it. Most requests take less.
	ownDecodedBytes = 16 << 10
	// roundDecodedBytes ends a round of requests that arrived together.
	roundDecodedBytes = 1 << 20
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
	elements, err := request.Weigh(c.server.limits.MaxRequestElements)
	return elements * conf.ElementBytes, err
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
	c.trimDecoded()
	c.decoded.trim(0)
	return c.decoded.await(bytes)
}

func (c *Conn) trimDecoded() {
	if c.decoded.held() > 0 && (c.trim == nil || c.trim()) {
		c.decoded.regular = true
		c.decoded.trim(0)
	}
}
