package topics_test

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
)

func TestDescribeFindsTroubledPartitions(t *testing.T) {
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2, Settings: map[string]string{"min.insync.replicas": "2"}})
	byBroker, byZooKeeper := toolsFor(t, cluster)
	byBroker.run("--create --topic lax --replica-assignment 0:1 --config min.insync.replicas=1").OK(t)
	byBroker.run("--create --topic lone --replica-assignment 1 --config min.insync.replicas=1").OK(t)
	byBroker.run("--create --topic strict --replica-assignment 0:1").OK(t)
	row := func(topic, leader, replicas, isr string) string {
		return "\tTopic: " + topic + "\tPartition: 0\tLeader: " + leader + "\tReplicas: " + replicas + "\tIsr: " + isr + "\n"
	}
	byBroker.comesToPrint("--describe --at-min-isr-partitions", row("lone", "1", "1", "1")+row("strict", "0", "0,1", "0,1"))
	byBroker.prints("--describe --under-min-isr-partitions --under-replicated-partitions --unavailable-partitions", "")

	cluster.Stop(1)
	lax, lone, strict := row("lax", "0", "0,1", "0"), row("lone", "none", "1", "1"), row("strict", "0", "0,1", "0")
	for _, k := range []tool{byBroker, byZooKeeper} {
		k.comesToPrint("--describe --under-replicated-partitions", lax+strict)
		k.comesToPrint("--describe --unavailable-partitions", lone)
		k.prints("--describe --unavailable-partitions --under-replicated-partitions", lax+lone+strict)
	}
	byBroker.prints("--describe --under-min-isr-partitions", lone+strict)
	byBroker.prints("--describe --at-min-isr-partitions --topic lax,strict", lax)
}

func TestAReplicaThatIsBeingAddedIsNotMissed(t *testing.T) {
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 2})
	byBroker, byZooKeeper := toolsFor(t, cluster)
	leader := cluster.Controller()
	newcomer := 1 - leader
	byBroker.run(fmt.Sprint("--create --topic moving --replica-assignment ", leader)).OK(t)
	cluster.Link(newcomer, leader).Stall()
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).AlterPartitionAssignments(t.Context(), kadm.AlterPartitionAssignmentsReq{"moving": {0: {leader, newcomer}}}); err != nil {
		t.Fatal(err)
	}
	byBroker.comesToPrint("--describe --at-min-isr-partitions", fmt.Sprintf("\tTopic: moving\tPartition: 0\tLeader: %d\tReplicas: %[1]d,%d\tIsr: %[1]d\n", leader, newcomer))
	byBroker.prints("--describe --under-replicated-partitions", "")
	byZooKeeper.prints("--describe --under-replicated-partitions", "")
}
