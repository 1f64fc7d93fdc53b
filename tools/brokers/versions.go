package brokers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/tools/listing"
)

// VersionsCommand returns the broker-api-versions command.
func VersionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "broker-api-versions --bootstrap-server HOST:PORT",
		Short: "List the live brokers, and the versions of each request that they serve",
		Args:  cli.MaxArgs(0),
	}
	flags := client.AdminFlags(cmd)
	listing.Flag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return flags.Run(func(ctx context.Context, c *client.Client) error {
			live, err := c.LiveBrokers(ctx)
			if err != nil {
				return err
			}
			rows, err := askEach(ctx, c, live, askVersions)
			return cmp.Or(listing.Print(cmd, rows, versionBlocks), err)
		})
	}
	return cmd
}

type brokerVersions struct {
	ID   int32      `json:"broker"`
	Host string     `json:"host"`
	Port int32      `json:"port"`
	Rack *string    `json:"rack"`
	APIs []apiRange `json:"apis"`
}

type apiRange struct {
	Key  int16  `json:"key"`
	Name string `json:"name"`
	Min  int16  `json:"minVersion"`
	Max  int16  `json:"maxVersion"`
}

func askVersions(ctx context.Context, broker kmsg.MetadataResponseBroker, via kmsg.Requestor) (brokerVersions, error) {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "gregor", "1"
	row := brokerVersions{ID: broker.NodeID, Host: broker.Host, Port: broker.Port, Rack: broker.Rack}
	response, err := request.RequestWith(ctx, via)
	if err != nil {
		return row, err
	}
	for _, api := range response.ApiKeys {
		row.APIs = append(row.APIs, apiRange{api.ApiKey, apiName(api.ApiKey), api.MinVersion, api.MaxVersion})
	}
	return row, kerr.ErrorForCode(response.ErrorCode)
}

// kafkaSpelling turns the client library's names of requests into Kafka's.
var kafkaSpelling = strings.NewReplacer("ISR", "Isr", "SASL", "Sasl", "ACL", "Acl", "SCRAM", "Scram", "ID", "Id",
	"AlterPartitionAssignments", "AlterPartitionReassignments", "ListConfigResources", "ListClientMetricsResources", "Unknown", "UNKNOWN")

func apiName(key int16) string { return kafkaSpelling.Replace(kmsg.NameForKey(key)) }

// Kafka 3.9's tool lists every key up to its last as served or not, but for those that only KRaft's controllers serve.
const lastListedKey = 87

var controllerKeys = []int16{52, 53, 54, 59, 62, 63, 70, 73, 82}

func versionBlocks(brokers []brokerVersions) string {
	var text strings.Builder
	for _, broker := range brokers {
		served, last := map[int16]apiRange{}, int16(lastListedKey)
		for _, api := range broker.APIs {
			served[api.Key], last = api, max(last, api.Key)
		}
		var lines []string
		for key := range int(last) + 1 {
			key := int16(key)
			if api, ok := served[key]; ok {
				lines = append(lines, fmt.Sprintf("\t%s(%d): %s", api.Name, key, api.versions()))
			} else if key <= lastListedKey && !slices.Contains(controllerKeys, key) {
				lines = append(lines, fmt.Sprintf("\t%s(%d): UNSUPPORTED", apiName(key), key))
			}
		}
		rack := listing.Printable(*cmp.Or(broker.Rack, new("null")))
		fmt.Fprintf(&text, "%s:%d (id: %d rack: %s) -> (\n%s\n)\n", broker.Host, broker.Port, broker.ID, rack, strings.Join(lines, ",\n"))
	}
	return text.String()
}

// versions gives the range and, as usable, the newest of it that these tools know.
func (api apiRange) versions() string {
	text := fmt.Sprintf("%d to %d", api.Min, api.Max)
	if api.Min == api.Max {
		text = listing.Number(api.Max)
	}
	if request := kmsg.RequestForKey(api.Key); request != nil && request.MaxVersion() >= api.Min {
		text += fmt.Sprintf(" [usable: %d]", min(api.Max, request.MaxVersion()))
	}
	return text
}
