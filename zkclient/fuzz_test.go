package zkclient

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// survives returns a check that a znode is either refused as malformed, or the same once it has been written again.
func survives[T any](decode func(node) (T, error), encode func(T) []byte) func(*testing.T, []byte) {
	return func(t *testing.T, data []byte) {
		value, err := decode(node{path: "/znode", data: data})
		if err != nil {
			if _, malformed := errors.AsType[*MalformedError](err); !malformed {
				t.Fatalf("the error does not name the znode: %v", err)
			}
			return
		}
		written := encode(value)
		// Printing takes nil and empty for the same, as the readers do.
		if again, err := decode(node{data: written}); err != nil || fmt.Sprint(again) != fmt.Sprint(value) {
			t.Fatalf("%+v was written as %s, and came back as %+v with %v", value, written, again, err)
		}
	}
}

// FuzzZnodes covers the znodes that have more to them than JSON's own rules, and the names in paths.
func FuzzZnodes(f *testing.F) {
	parsers := []struct {
		seed  string
		check func(*testing.T, []byte)
	}{
		{`{"listener_security_protocol_map":{"IN":"SSL"},"endpoints":["IN://[::1]:1","PLAINTEXT://h:2"],"host":"h","port":2,"rack":"r","gregor_disk_ids":["AAAAAAAAAAAAAAAAAAAAAQ"]}`,
			survives(decodeDialable, encodeBroker)},
		{`{"version":3,"topic_id":"AAAAAAAAAAAAAAAAAAAAAQ","partitions":{"0":[1,2],"1":[2]},"adding_replicas":{"0":[2]},"removing_replicas":{},"gregor_grows":true,"other":1}`,
			checkTopic},
		{`{"controller_epoch":1,"leader":2,"version":1,"leader_epoch":3,"isr":[2],"gregor_broker_epochs":{"2":9},"gregor_eligible":[1]}`,
			survives(decodeState, encodeState)},
		{`{"version":1,"acls":[{"principal":"User:a","permissionType":"Deny","operation":"Read","host":"*"}]}`,
			survives(decodeACLs, encodeACLs)},
		{`{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}`, checkPartitionLists},
		{"users/a%20b/clients/<default>", func(t *testing.T, data []byte) {
			if entity, ok := parseEntityPath(string(data)); ok && entity.entityPath() != string(data) {
				t.Fatalf("%q and %q name one entity", data, entity.entityPath())
			}
			if name := (EntityName{Name: string(data)}); name.IsSet() {
				if again, ok := parseEntityName(name.znode()); !ok || again != name {
					t.Fatalf("%q came back as %+v", data, again)
				}
			}
		}},
		{"AAAAAAAAAAAAAAAAAAAAAQ", func(t *testing.T, data []byte) {
			if id, err := ParseUUID(string(data)); err == nil {
				if again, err := ParseUUID(id.String()); err != nil || again != id {
					t.Fatalf("%v came back as %v", id, again)
				}
			}
		}},
	}
	for i, parser := range parsers {
		f.Add(uint8(i), []byte(parser.seed))
	}
	f.Fuzz(func(t *testing.T, parser uint8, data []byte) { parsers[int(parser)%len(parsers)].check(t, data) })
}

// decodeDialable leaves out registrations of the oldest form whose host and port make no address. Only a dial finds that out.
func decodeDialable(n node) (Broker, error) {
	b, err := decodeBroker(1, n)
	if err == nil {
		if _, err := parseEndpoint("://"+b.Endpoints[0].Address(), nil); err != nil || strings.ContainsAny(b.Endpoints[0].Host, "[]") {
			return b, n.malformed("it cannot be dialled")
		}
	}
	return b, err
}

func checkTopic(t *testing.T, data []byte) {
	topic, err := decodeTopic("t", node{data: data})
	if err != nil {
		return
	}
	again, err := decodeTopic("t", node{data: encodeTopic(topic)})
	if topic.fields, again.fields = nil, nil; err != nil || fmt.Sprint(again) != fmt.Sprint(topic) {
		t.Fatalf("%+v came back as %+v, with %v", topic, again, err)
	}
}

func checkPartitionLists(t *testing.T, data []byte) {
	stored, targets, err := decodeReassignments(node{data: data})
	if err != nil {
		return
	}
	// Striking an entry out pairs the two by position.
	if listed, err := decodePartitionList(node{data: data}); err != nil || len(listed) != len(targets) || len(stored.Partitions) != len(targets) {
		t.Fatalf("%d entries were decoded as %d targets and %d partitions, with %v", len(stored.Partitions), len(targets), len(listed), err)
	}
}
