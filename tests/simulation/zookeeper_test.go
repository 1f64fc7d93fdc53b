//go:build synctests

package simulation

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"gregor/tests/history"
	"gregor/tests/internal/probe"
	"gregor/zkclient"
	"gregor/zkclient/embedded"
)

var (
	zooKeeperHost    = netip.MustParseAddr("10.0.1.1")
	zooKeeperAddress = netip.AddrPortFrom(zooKeeperHost, 2181).String()
)

// zooKeeper is the embedded server, on a store that loses nothing and sees every write.
type zooKeeper struct {
	*world
	// running is held by whoever may start or stop the server.
	running chan *embedded.Server

	mu        sync.Mutex
	records   map[string][]byte
	elections []history.Election
}

func (w *world) startZooKeeper() *zooKeeper {
	z := &zooKeeper{world: w, running: make(chan *embedded.Server, 1), records: map[string][]byte{}}
	z.start()
	return z
}

func (z *zooKeeper) start() {
	listener, err := z.network.open(zooKeeperHost).listen("tcp", zooKeeperAddress)
	probe.Must(z.t, err)
	server, err := embedded.Serve(listener, z, embedded.Config{Logger: z.journal.logger("zookeeper")})
	probe.Must(z.t, err)
	z.running <- server
}

func (z *zooKeeper) stop() { probe.Must(z.t, (<-z.running).Close()) }

// Load, Commit and Close implement embedded.Store.
func (z *zooKeeper) Load(restore func(embedded.Record) error) error {
	z.mu.Lock()
	defer z.mu.Unlock()
	for key, value := range z.records {
		if err := restore(embedded.Record{Key: key, Value: value}); err != nil {
			return err
		}
	}
	return nil
}

func (z *zooKeeper) Commit(records []embedded.Record) error {
	z.mu.Lock()
	defer z.mu.Unlock()
	// An election in this same commit may have come after the other writes.
	reigning := decodeZnode(z.records["/controller_epoch"], int32(0))
	for _, r := range records {
		z.observe(r, reigning)
		if z.records[r.Key] = r.Value; r.Value == nil {
			delete(z.records, r.Key)
		}
	}
	return nil
}

func (z *zooKeeper) Close() error { return nil }

// partitionState is the part of a state znode that the simulation reads.
type partitionState struct {
	Leader          int
	LeaderEpoch     int32 `json:"leader_epoch"`
	ControllerEpoch int32 `json:"controller_epoch"`
	ISR             []int
	Eligible        []int `json:"gregor_eligible"`
}

func partitionAt(path string) (p history.Partition, isState bool) {
	_, err := fmt.Sscanf(strings.ReplaceAll(path, "/", " "), " brokers topics %s partitions %d state", &p.Topic, &p.Partition)
	return p, err == nil
}

// observe logs the writes that explain a failure, and notes elections.
func (z *zooKeeper) observe(r embedded.Record, reigning int32) {
	old := z.records[r.Key]
	if (strings.HasPrefix(r.Key, "/brokers/") || r.Key == "/controller") && !bytes.Equal(dataOf(r.Value), dataOf(old)) {
		z.journal.printf("zookeeper", "%s = %s", r.Key, dataOf(r.Value))
	}
	if p, isState := partitionAt(r.Key); isState {
		never := partitionState{LeaderEpoch: -1}
		if state := decodeZnode(r.Value, never); state.LeaderEpoch > decodeZnode(old, never).LeaderEpoch {
			z.elections = append(z.elections, history.Election{Partition: p, LeaderEpoch: state.LeaderEpoch, By: state.ControllerEpoch, Reigning: reigning})
		}
	}
}

// waitingFor returns the partitions that have no leader, and no other candidate than this broker.
func (z *zooKeeper) waitingFor(id int) (partitions []history.Partition) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for path, stored := range z.records {
		if p, isState := partitionAt(path); isState {
			if state := decodeZnode(stored, partitionState{}); state.Leader < 0 && slices.Equal(slices.Concat(state.ISR, state.Eligible), []int{id}) {
				partitions = append(partitions, p)
			}
		}
	}
	return partitions
}

// dataOf returns the data of a stored znode, which comes first, after its length.
func dataOf(stored []byte) []byte {
	if stored == nil {
		return nil
	}
	return stored[4:][:max(0, int32(binary.BigEndian.Uint32(stored)))]
}

func decodeZnode[T any](stored []byte, absent T) T {
	if data := dataOf(stored); len(data) > 0 {
		if err := json.Unmarshal(data, &absent); err != nil {
			panic(fmt.Sprintf("znode %q: %v", data, err))
		}
	}
	return absent
}

// controller returns the id of the broker that holds /controller, or 0 if none does.
func (z *zooKeeper) controller() int {
	z.mu.Lock()
	defer z.mu.Unlock()
	return decodeZnode(z.records["/controller"], struct{ BrokerID int }{}).BrokerID
}

// deleteController forces an election, as an operator would.
func (z *zooKeeper) deleteController(ctx context.Context) error {
	session, err := zkclient.Connect(ctx, zkclient.Config{
		Servers: []string{zooKeeperAddress}, Dial: z.client("operator").dial, Logger: z.journal.logger("operator"),
	})
	if err != nil {
		return err
	}
	defer session.Close()
	return session.Raw().Delete(ctx, "/controller", -1)
}

// isZooKeeperWrite is given a whole request: length, xid, opcode and body.
func isZooKeeperWrite(request []byte) bool {
	const create, remove, setData, multi = 1, 2, 5, 14
	if len(request) < 12 {
		return false
	}
	opcode := binary.BigEndian.Uint32(request[8:])
	return opcode == create || opcode == remove || opcode == setData || opcode == multi
}
