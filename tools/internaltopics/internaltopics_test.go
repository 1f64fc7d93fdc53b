package internaltopics_test

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"gregor/tools/internaltopics"
)

func unhex(t *testing.T, text string) []byte {
	t.Helper()
	if text == "null" {
		return nil
	}
	data, err := hex.DecodeString(text)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

const (
	member    = "billing-1-37cd1f05-1964-4e30-8f0d-cdcc1aa45c22"
	offsetKey = "0001000762696c6c696e6700066f726465727300000000"
	groupKey  = "0002000762696c6c696e67"
	txnKey    = "000000057061792d61"
)

// The records of version 0 and 1 were written by Kafka 0.11.0.2. Their words are
// those of its tools, with partitions sorted, and their JSON is Kafka 3.9.1's.
func TestWordsAreKafkas(t *testing.T) {
	memberHex := "002e" + hex.EncodeToString([]byte(member))
	for _, c := range []struct {
		decode                       func(key, value []byte) (internaltopics.Record, error)
		key, value, line, dump, json string
	}{{
		internaltopics.DecodeGroups, offsetKey, "000100000000000000a2000669736c616e64000001a2d753157600000311f7edad76",
		"[billing,orders,0]::[OffsetMetadata[162,island],CommitTime 1798908876150,ExpirationTime 3375708876150]",
		"offset::billing:orders:0 162:island",
		`{"key":{"version":1,"data":{"group":"billing","topic":"orders","partition":0}},"value":{"version":1,"data":{"offset":162,"metadata":"island","commitTimestamp":1798908876150,"expireTimestamp":3375708876150}}}`,
	}, {
		internaltopics.DecodeGroups, offsetKey, "0003000000000000004c000000070000000001a2d753156b",
		"[billing,orders,0]::[OffsetMetadata[76,NO_METADATA],CommitTime 1798908876139,ExpirationTime -1]",
		"offset::billing:orders:0 76",
		`{"key":{"version":1,"data":{"group":"billing","topic":"orders","partition":0}},"value":{"version":3,"data":{"offset":76,"leaderEpoch":7,"metadata":"","commitTimestamp":1798908876139}}}`,
	}, {
		internaltopics.DecodeGroups, offsetKey, "null", "[billing,orders,0]::NULL", "offset::billing:orders:0 NULL",
		`{"key":{"version":1,"data":{"group":"billing","topic":"orders","partition":0}},"value":null}`,
	}, {
		internaltopics.DecodeGroups, groupKey, "00010008636f6e73756d657200000001000572616e6765" + memberHex + "00000001" + memberHex +
			"000962696c6c696e672d31000a2f3132372e302e302e31000493e0000027100000001200000000000100066f726465727300000000" +
			"0000002200000000000100066f72646572730000000300000000000000010000000200000000",
		"billing::GroupMetadata(groupId=billing, generation=1, protocolType=Some(consumer), currentState=Stable, members=Map(" + member +
			" -> MemberMetadata(memberId=" + member + ", clientId=billing-1, clientHost=/127.0.0.1, sessionTimeoutMs=10000, rebalanceTimeoutMs=300000, supportedProtocols=List(range), )))",
		"metadata::billing consumer:range:1:{" + member + "=[orders-0, orders-1, orders-2]}",
		`{"key":{"version":2,"data":{"group":"billing"}},"value":{"version":1,"data":{"protocolType":"consumer","generation":1,"protocol":"range","leader":"` + member +
			`","members":[{"memberId":"` + member + `","clientId":"billing-1","clientHost":"/127.0.0.1","rebalanceTimeout":300000,"sessionTimeout":10000,"subscription":"AAAAAAABAAZvcmRlcnMAAAAA","assignment":"AAAAAAABAAZvcmRlcnMAAAADAAAAAAAAAAEAAAACAAAAAA=="}]}}}`,
	}, {
		internaltopics.DecodeGroups, groupKey, "00010008636f6e73756d657200000002ffffffff00000000",
		"billing::GroupMetadata(groupId=billing, generation=2, protocolType=None, currentState=Empty, members=Map())",
		"metadata::billing :null:2:{}",
		`{"key":{"version":2,"data":{"group":"billing"}},"value":{"version":1,"data":{"protocolType":"consumer","generation":2,"protocol":null,"leader":null,"members":[]}}}`,
	}, {
		internaltopics.DecodeGroups, groupKey, "null", "billing::NULL", "metadata::billing NULL",
		`{"key":{"version":2,"data":{"group":"billing"}},"value":null}`,
	}, {
		internaltopics.DecodeTransactions, txnKey, "000000000000000003e800000000ea6000ffffffff000001a2d752c0dcffffffffffffffff",
		"pay-a::TransactionMetadata(transactionalId=pay-a, producerId=1000, producerEpoch=0, txnTimeoutMs=60000, state=Empty, pendingState=None, topicPartitions=Set(), txnStartTimestamp=-1, txnLastUpdateTimestamp=1798908854492)",
		"transactionalId=pay-a producerId:1000,producerEpoch:0,state=Empty,partitions=Set(),txnLastUpdateTimestamp=1798908854492,txnTimeoutMs=60000",
		`{"key":{"version":0,"data":{"transactionalId":"pay-a"}},"value":{"version":0,"data":{"producerId":1000,"producerEpoch":0,"transactionTimeoutMs":60000,"transactionStatus":0,"transactionPartitions":null,"transactionLastUpdateTimestampMs":1798908854492,"transactionStartTimestampMs":-1}}}`,
	}, {
		internaltopics.DecodeTransactions, txnKey, "000000000000000003e800000000ea60010000000100087061796d656e7473000000020000000100000000000001a2d752c1f4000001a2d752c1f4",
		"pay-a::TransactionMetadata(transactionalId=pay-a, producerId=1000, producerEpoch=0, txnTimeoutMs=60000, state=Ongoing, pendingState=None, topicPartitions=Set(payments-0, payments-1), txnStartTimestamp=1798908854772, txnLastUpdateTimestamp=1798908854772)",
		"transactionalId=pay-a producerId:1000,producerEpoch:0,state=Ongoing,partitions=Set(payments-0, payments-1),txnLastUpdateTimestamp=1798908854772,txnTimeoutMs=60000",
		`{"key":{"version":0,"data":{"transactionalId":"pay-a"}},"value":{"version":0,"data":{"producerId":1000,"producerEpoch":0,"transactionTimeoutMs":60000,"transactionStatus":1,"transactionPartitions":[{"topic":"payments","partitionIds":[1,0]}],"transactionLastUpdateTimestampMs":1798908854772,"transactionStartTimestampMs":1798908854772}}}`,
	}, {
		internaltopics.DecodeTransactions, txnKey, "null", "pay-a::NULL", "transactionalId=pay-a NULL",
		`{"key":{"version":0,"data":{"transactionalId":"pay-a"}},"value":null}`,
	}} {
		record, err := c.decode(unhex(t, c.key), unhex(t, c.value))
		if err != nil {
			t.Fatalf("%s: %v", c.line, err)
		}
		encoded, err := json.Marshal(record)
		if err != nil {
			t.Fatal(err)
		}
		key, payload := record.Dump()
		for got, want := range map[string]string{record.Line(): c.line, key + " " + payload: c.dump, string(encoded): c.json} {
			if got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	}
}

func TestOtherRecordsAreRefusedWithTheCause(t *testing.T) {
	for _, c := range [][3]string{
		{"null", "0001", "key is too short"},
		{"000100", "null", "key is cut short"},
		{offsetKey, "", "value is too short"},
		{offsetKey, "000100", "value is cut short"},
		{groupKey, "0009", "version 9"},
	} {
		if _, err := internaltopics.DecodeGroups(unhex(t, c[0]), unhex(t, c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q gave %v", c, err)
		}
	}
	if _, err := internaltopics.DecodeGroups(unhex(t, "0003000167"), nil); !errors.Is(err, internaltopics.ErrUnknownKey) {
		t.Errorf("a later coordinator's key gave %v", err)
	}
}
