package zkclient_test

import (
	"encoding/json"
	"errors"
	"math"
	"testing"

	"golang.org/x/sync/errgroup"

	"gregor/zkclient"
)

func TestUUIDText(t *testing.T) {
	const text = "OZT8s9gTSx63QKArrc0QDA"
	id, err := zkclient.ParseUUID(text)
	check(t, err)
	equal(t, id[:3], []byte{0x39, 0x94, 0xfc})
	encoded, err := json.Marshal(id)
	check(t, err)
	equal(t, string(encoded), `"`+text+`"`)

	for _, bad := range []string{"", text[1:], text + "A", text + "==", "OZT8s9gTSx63QKArrc0Q+A"} {
		if _, err := zkclient.ParseUUID(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
	for range 2000 {
		if id := zkclient.NewUUID(); id.String()[0] == '-' || id[6]>>4 != 4 {
			t.Fatalf("Kafka would not make %v", id)
		}
	}
}

func clusterIDIsCreatedOnce(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	_, err := session.ClusterID(z.ctx)
	failsWith(t, err, zkclient.ErrNotFound)

	check(t, session.CreateBasePaths(z.ctx))
	wire.repliesToLose.Store(1)
	id, err := session.EnsureClusterID(z.ctx)
	check(t, err)
	z.expect("/cluster/id", `{"version":"1","id":"`+id+`"}`)
	again, err := z.connect().EnsureClusterID(z.ctx)
	check(t, err)
	equal(t, again, id)
}

func brokerIDsFollowTheReservedRange(t *testing.T, z *tree) {
	session := z.connect()
	for _, want := range []int32{1001, 1002} {
		id, err := session.GenerateBrokerID(z.ctx, 1000)
		check(t, err)
		equal(t, id, want)
	}
	if id, err := session.GenerateBrokerID(z.ctx, math.MaxInt32); err == nil {
		t.Fatalf("generated %d", id)
	}
}

func producerIDBlocksNeverOverlap(t *testing.T, z *tree) {
	const each = 10
	blocks := make(chan zkclient.ProducerIDBlock, 3*each)
	var group errgroup.Group
	for range 3 {
		session, wire := z.connectByWire()
		group.Go(func() error {
			for i := range int32(each) {
				wire.repliesToLose.Store(i % 2)
				block, err := session.AllocateProducerIDs(z.ctx, 1) // all under one broker id
				if err != nil {
					return err
				}
				blocks <- block
			}
			return nil
		})
	}
	check(t, group.Wait())
	close(blocks)
	taken := map[int64]bool{}
	for block := range blocks {
		if taken[block.First] || block.First%1000 != 0 || block.Last != block.First+999 {
			t.Fatalf("block %v overlaps another", block)
		}
		taken[block.First] = true
	}
}

func producerIDBlocksFollowKafkas(t *testing.T, z *tree) {
	const path = "/latest_producer_id_block"
	session := z.connect()
	z.put(path, "")
	block, err := session.AllocateProducerIDs(z.ctx, 7)
	check(t, err)
	equal(t, block, zkclient.ProducerIDBlock{First: 0, Last: 999})

	z.put(path, `{"version":1,"broker":1,"block_start":"4000","block_end":"4999"}`)
	_, err = session.AllocateProducerIDs(z.ctx, 7)
	check(t, err)
	z.expect(path, `{"version":1,"broker":7,"block_start":"5000","block_end":"5999"}`)

	for _, bad := range []string{`{}`, `x`, `{"block_end":"9223372036854775000"}`} {
		z.put(path, bad)
		_, err = session.AllocateProducerIDs(z.ctx, 7)
		if _, malformed := errors.AsType[*zkclient.MalformedError](err); !malformed {
			t.Errorf("after %s got %v", bad, err)
		}
	}
}
