//go:build compat

package suites

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"gregor/broker/brokertest"
	"gregor/tests/internal/gosuite"
	"gregor/tests/internal/probe"
)

func TestFranzGo(t *testing.T) {
	cluster := brokertest.Start(t, brokertest.Options{Brokers: 3, Listeners: []string{"PLAINTEXT", "SASL_PLAINTEXT"}, Settings: probe.Settings{
		"delete.topic.enable": "true", "sasl.enabled.mechanisms": "SCRAM-SHA-256",
	}})
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.Addrs()...))
	probe.Must(t, err)
	defer client.Close()
	altered, err := kadm.NewClient(client).AlterUserSCRAMs(t.Context(), nil,
		[]kadm.UpsertSCRAM{{User: "franz", Password: "kafka", Mechanism: kadm.ScramSha256, Iterations: 4096}})
	probe.Must(t, err)
	probe.Must(t, altered.Error())

	suite := gosuite.Franz(cluster.Addrs(), 50_000, "-timeout=15m")
	suite.Env = append(suite.Env, "KGO_TEST_SCRAM=franz:kafka", "KGO_TEST_SCRAM_SEEDS="+strings.Join(cluster.AddrsOf("SASL_PLAINTEXT"), ","))
	suite.Skips = append(suite.Skips,
		// These need the group protocol of Kafka 4.0.
		"Test848RegexBrokerResolves", "TestGroupSimple/848",
		// These need the share groups of Kafka 4.2.
		"TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin", "TestConsumeRegexShareSkipsInternal",
		// This needs a broker that has dropped Produce v2, as Kafka 4.0 has.
		"TestIssueProduceBrokerTooOldFailsRecords",
		// This needs OAUTHBEARER, which Gregor does not offer.
		"TestOAuthAuth",
	)
	suite.Run(t)
}
