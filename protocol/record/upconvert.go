package record

import (
	"fmt"

	"gregor/conf"
)

// maxConversionGrowth bounds how many times larger than what was sent the batches of a set may be, beyond
// the size of one. Many wrappers that a topic stores uncompressed would otherwise add up outside any room.
const maxConversionGrowth = 8

// upConverter turns a produced legacy message set into batches. A wrapper becomes one batch, and a
// run of plain messages as many as the size limit calls for. The producer's offsets are ignored at
// both levels, as in Kafka: clients send zeros, -1, or a count of their own.
type upConverter struct {
	rules   *Rules
	window  timeWindow
	builder Builder
	batches []byte
	// index counts the records taken so far.
	index int32
	// unwrapped counts decompressed bytes, so that many wrappers cannot multiply the limit on one.
	unwrapped int
	// maxStored bounds batches.
	maxStored int
}

func admitLegacy(set []byte, rules *Rules) ([]byte, error) {
	body := getBuffer()
	c := upConverter{rules: rules, window: rules.timeWindow(), builder: Builder{body: body.bytes}}
	c.maxStored = rules.MaxBatchBytes + maxConversionGrowth*len(set)
	defer func() {
		body.bytes = c.builder.body
		body.release()
	}()
	c.startBatch(None)

	var m message
	for ; len(set) > 0; set = set[m.Size:] {
		if err := c.readMessage(&m, set); err != nil {
			return nil, err
		}
		if err := c.addMessage(&m); err != nil {
			return nil, err
		}
	}
	if err := c.finishPlain(); err != nil {
		return nil, err
	}
	return c.batches, nil
}

func (c *upConverter) readMessage(m *message, set []byte) error {
	if err := m.parseFirst(set); err != nil {
		return err
	}
	if m.Magic == batchMagic {
		return fmt.Errorf("%w: a batch among legacy messages", ErrInvalid)
	}
	if err := c.rules.checkEntry(set[:m.Size]); err != nil {
		return err
	}
	return c.blame(m.readFields(set))
}

func (c *upConverter) addMessage(m *message) error {
	if m.Codec != None {
		return c.addWrapper(m)
	}
	limit := c.rules.MaxBatchBytes
	if c.rules.storedCodec(None) != None {
		// Leave room for a codec's framing around data that does not shrink.
		limit = min(limit-limit/8-64, conf.MaxDecompressedBatchBytes)
	}
	if c.builder.SizeWith(c.next(m)) > limit {
		if err := c.finishPlain(); err != nil {
			return err
		}
	}
	return c.add(m)
}

func (c *upConverter) addWrapper(wrapper *message) error {
	if err := c.finishPlain(); err != nil {
		return err
	}
	scratch := room{limit: c.rules.decompressedLimit()}
	defer scratch.leave()
	set, err := wrapper.unwrap(&scratch)
	if c.rules.Decompressed += scratch.work(err); err != nil {
		return err
	}
	if c.unwrapped += len(set); c.unwrapped > scratch.limit {
		return scratch.tooLarge()
	}
	defer func(own []byte) { c.builder.body = own[:0] }(c.builder.body)
	c.builder.body = scratch.spare()
	c.startBatch(wrapper.Codec)
	var m message
	for ; len(set) > 0; set = set[m.Size:] {
		if err := m.readInner(set, wrapper); err != nil {
			return c.blame(err)
		}
		if err := verifyChecksum(set[:m.Size]); err != nil {
			return c.blame(err)
		}
		if wrapper.LogAppendTime {
			m.MaxTimestamp = wrapper.MaxTimestamp
		}
		if err := c.add(&m); err != nil {
			return err
		}
	}
	return c.finishBatch()
}

// next returns m as the next record of the open batch.
func (c *upConverter) next(m *message) Record {
	r := m.record()
	r.Offset = int64(c.builder.Len())
	return r
}

func (c *upConverter) add(m *message) error {
	r := c.next(m)
	if c.rules.RequireKeys && r.Key == nil {
		return c.blame(errKeyRequired)
	}
	if !c.window.admits(r.Timestamp) {
		return c.blame(c.window.refusal(r.Timestamp))
	}
	c.builder.Add(r)
	c.index++
	return nil
}

// blame lays an error, if there is one, on the record being read.
func (c *upConverter) blame(err error) error {
	if err == nil {
		return nil
	}
	return &RecordError{Index: c.index, Err: err}
}

func (c *upConverter) startBatch(sent Codec) {
	c.builder.Reset(Header{
		Codec:         c.rules.storedCodec(sent),
		LogAppendTime: c.rules.LogAppendTime,
		MaxTimestamp:  c.rules.Now,
		LeaderEpoch:   -1, ProducerID: -1, ProducerEpoch: -1, BaseSequence: -1,
	})
}

// finishPlain is finishBatch for plain messages, which have no room yet to be compressed in.
func (c *upConverter) finishPlain() error {
	var scratch room
	defer scratch.leave()
	if c.builder.Len() > 0 && c.rules.storedCodec(None) != None {
		scratch.occupy()
	}
	return c.finishBatch()
}

// finishBatch emits the open batch, unless it is empty, and opens one for plain messages.
func (c *upConverter) finishBatch() error {
	if c.builder.Len() == 0 {
		return nil
	}
	start := len(c.batches)
	c.batches = c.builder.AppendTo(c.batches)
	c.startBatch(None)
	if err := c.rules.checkSize(len(c.batches)-start, "stored"); err != nil || len(c.batches) <= c.maxStored {
		return err
	}
	return fmt.Errorf("%w: the messages take over %d bytes as stored", ErrTooLarge, c.maxStored)
}
