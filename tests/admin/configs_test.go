package admin

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/tests/internal/probe"
)

const (
	ofTopic  = kmsg.ConfigResourceTypeTopic
	ofBroker = kmsg.ConfigResourceTypeBroker
)

// alterRequest takes operations as key=value, key+=items, key-=items or, to delete, key.
func alterRequest(kind kmsg.ConfigResourceType, name string, operations ...string) *kmsg.IncrementalAlterConfigsRequest {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, operation := range operations {
		config := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: operation, Op: kmsg.IncrementalAlterConfigOpDelete}
		if key, value, found := strings.Cut(operation, "="); found {
			config.Name, config.Value = strings.TrimRight(key, "+-"), &value
			config.Op = map[string]kmsg.IncrementalAlterConfigOp{
				"": kmsg.IncrementalAlterConfigOpSet, "+": kmsg.IncrementalAlterConfigOpAppend, "-": kmsg.IncrementalAlterConfigOpSubtract,
			}[key[len(config.Name):]]
		}
		resource.Configs = append(resource.Configs, config)
	}
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
}

func (c *cluster) tryAlter(request *kmsg.IncrementalAlterConfigsRequest) int16 {
	c.t.Helper()
	return probe.Only(c.t, probe.Ask[*kmsg.IncrementalAlterConfigsResponse](c.dial(0), 1, request).Resources).ErrorCode
}

func (c *cluster) alter(kind kmsg.ConfigResourceType, name string, operations ...string) {
	c.t.Helper()
	probe.Code(c.t, fmt.Sprint(operations), c.tryAlter(alterRequest(kind, name, operations...)), nil)
}

// synonyms gives what a broker says of a setting, strongest first, as value/source.
func (c *cluster) synonyms(id int32, kind kmsg.ConfigResourceType, name, key string) string {
	c.t.Helper()
	request := probe.DescribeConfigsRequest(kind, name, key)
	request.IncludeSynonyms = true
	var texts []string
	for _, synonym := range c.dial(id).DescribeConfigs(probe.DescribeConfigsVersion, request)[key].ConfigSynonyms {
		texts = append(texts, fmt.Sprintf("%s/%d", probe.Text(synonym.Value), synonym.Source))
	}
	return strings.Join(texts, " ")
}

func (c *cluster) read(path string) string {
	c.t.Helper()
	data, _, err := c.zk.Get(path)
	probe.Must(c.t, err)
	return string(data)
}

func (c *cluster) awaitProduceOutcome(topic, value string, want *kerr.Error) {
	c.t.Helper()
	conn := c.dial(0)
	probe.Eventually(c.t, fmt.Sprint("a write ends in ", want), func() bool {
		request := probe.ProduceRequest(probe.AcksAll, topic, probe.Encode(2, probe.Uncompressed, probe.Values(value)))
		return kerr.TypedErrorForCode(probe.Ask[*kmsg.ProduceResponse](conn, 7, request).Topics[0].Partitions[0].ErrorCode) == want
	})
}

func TestEveryBrokerDescribesAChangeOnceItIsAcknowledged(t *testing.T) {
	c := start(t, 2, probe.Settings{"message.max.bytes": "4000"})
	c.create("t", 0)
	probe.Eventually(t, "broker 1 knows the topic", func() bool { return len(c.dial(1).Metadata("t").Partitions) > 0 })
	c.alter(ofBroker, "", "message.max.bytes=3000")
	c.alter(ofBroker, "1", "message.max.bytes=2000")
	c.alter(ofTopic, "t", "max.message.bytes=1000")
	probe.Equal(t, "on broker 1", c.synonyms(1, ofTopic, "t", "max.message.bytes"), "1000/1 2000/2 3000/3 4000/4 1048588/5")
	probe.Equal(t, "on broker 0", c.synonyms(0, ofBroker, "0", "message.max.bytes"), "3000/3 4000/4 1048588/5")
	probe.Equal(t, "the default", c.synonyms(1, ofBroker, "", "message.max.bytes"), "3000/3")

	probe.Equal(t, "Kafka's znode", c.read("/config/brokers/<default>"), `{"version":1,"config":{"message.max.bytes":"3000"}}`)
	probe.Equal(t, "Kafka's notice", c.read("/config/changes/config_change_0000000000"), `{"version":2,"entity_path":"brokers/<default>"}`)

	c.alter(ofBroker, "1", "message.max.bytes", "replica.alter.log.dirs.io.max.bytes.per.second")
	probe.Equal(t, "after a deletion", c.synonyms(1, ofBroker, "1", "message.max.bytes"), "3000/3 4000/4 1048588/5")
}

func TestBrokerDefaultsTakeEffectLive(t *testing.T) {
	c := start(t, 1, probe.Settings{"log.retention.check.interval.ms": "10"})
	c.create("t", 0)
	large := strings.Repeat("x", 500)
	c.alter(ofBroker, "", "message.max.bytes=200")
	c.awaitProduceOutcome("t", large, kerr.MessageTooLarge)
	c.alter(ofBroker, "0", "message.max.bytes=2000", "min.insync.replicas=2")
	c.awaitProduceOutcome("t", large, kerr.NotEnoughReplicas)
	c.alter(ofBroker, "0", "min.insync.replicas")
	c.awaitProduceOutcome("t", large, nil)

	conn := c.dial(0)
	c.alter(ofBroker, "", "log.retention.ms=1")
	probe.Eventually(t, "retention deletes", func() bool { return conn.Offset("t", probe.Earliest) > 0 })
}

func TestUncleanElectionsCanBeAllowedLive(t *testing.T) {
	c := start(t, 3, nil)
	c.create("t", 1, 2)
	c.Stop(2)
	c.await("t", 1, 1)
	c.fill("t")
	c.Stop(1)
	c.Restart(2)
	c.await("t", -1, 1)
	c.alter(ofBroker, "", "unclean.leader.election.enable=true")
	c.await("t", 2, 2)
}

func TestRetentionThatKafkaLeftInZooKeeperAppliesFromTheStart(t *testing.T) {
	c := start(t, 1, probe.Settings{"log.retention.check.interval.ms": "1"})
	c.create("kept", 0)
	c.create("witness", 0)
	c.Stop(0)
	c.write("/config/brokers/<default>", `{"version":1,"config":{"log.retention.ms":"-1","num.io.threads":"16"}}`)
	_, err := c.zk.Set("/config/topics/witness", []byte(`{"version":1,"config":{"retention.ms":"1"}}`), -1)
	probe.Must(t, err)
	c.Configure(0, probe.Settings{"log.retention.ms": "1"})
	c.Restart(0)
	conn := c.dial(0)
	probe.Eventually(t, "retention has run", func() bool { return conn.Offset("witness", probe.Earliest) == records })
	probe.Equal(t, "the start of the log", conn.Offset("kept", probe.Earliest), 0)
}

func TestConcurrentChangesAllLand(t *testing.T) {
	const writers, key = 24, "leader.replication.throttled.replicas"
	c := start(t, 3, nil)
	c.create("t", 0)
	var writing sync.WaitGroup
	for i := range writers {
		writing.Go(func() {
			response, err := alterRequest(ofTopic, "t", fmt.Sprintf("%s+=0:%d", key, i)).RequestWith(c.ctx, c.client.Broker(i%3))
			if err != nil || response.Resources[0].ErrorCode != 0 {
				t.Errorf("writer %d got %+v, %v", i, response, err)
			}
		})
	}
	writing.Wait()
	probe.Equal(t, "items", len(strings.Split(c.dial(0).TopicSetting("t", key), ",")), writers)
}

func TestListsAreEditedFromTheValueInForce(t *testing.T) {
	c := start(t, 1, nil)
	c.create("t", 0)
	c.alter(ofBroker, "", "log.cleanup.policy=compact")
	for _, step := range [][2]string{{"+=delete,compact", "compact,delete"}, {"-=compact", "delete"}, {"-=compact", "delete"}, {"", "compact"}} {
		c.alter(ofTopic, "t", "cleanup.policy"+step[0])
		probe.Equal(t, step[0], c.dial(0).TopicSetting("t", "cleanup.policy"), step[1])
	}
}

func TestAlterConfigsReplacesEveryOverride(t *testing.T) {
	c := start(t, 1, nil)
	c.create("t", 0)
	c.alter(ofTopic, "t", "retention.ms=-1", "segment.ms=99999")
	answers, err := c.admin.AlterTopicConfigsState(c.ctx, []kadm.AlterConfig{{Name: "flush.ms", Value: new("5")}}, "t")
	probe.Must(t, err)
	probe.Must(t, probe.Only(t, answers).Err)
	probe.Equal(t, "the znode", c.read("/config/topics/t"), `{"version":1,"config":{"flush.ms":"5"}}`)
}

func TestRefusedOrValidatedChangesStoreNothing(t *testing.T) {
	c := start(t, 1, nil)
	c.create("t", 0)
	twice, valueless, validated := alterRequest(ofTopic, "t", "flush.ms=1"), alterRequest(ofTopic, "t", "flush.ms=1"), alterRequest(ofBroker, "0", "log.roll.ms=1")
	twice.Resources = append(twice.Resources, twice.Resources[0])
	valueless.Resources[0].Configs[0].Value = nil
	validated.ValidateOnly = true
	for request, want := range map[*kmsg.IncrementalAlterConfigsRequest]*kerr.Error{
		twice: kerr.InvalidRequest, valueless: kerr.InvalidRequest, validated: nil,
		alterRequest(ofTopic, "t", "flush.ms=1", "flush.ms=2"):                kerr.InvalidRequest,
		alterRequest(ofTopic, "t", "flush.ms=1", "no.such=1"):                 kerr.InvalidConfig,
		alterRequest(ofTopic, "t", "flush.ms+=1"):                             kerr.InvalidConfig,
		alterRequest(ofTopic, "t", "cleanup.policy+=never"):                   kerr.InvalidConfig,
		alterRequest(ofTopic, "missing", "flush.ms=1"):                        kerr.UnknownTopicOrPartition,
		alterRequest(ofBroker, "0", "log.roll.ms=1", "num.partitions=2"):      kerr.InvalidConfig,
		alterRequest(ofBroker, "", "num.io.threads=2"):                        kerr.InvalidConfig,
		alterRequest(ofBroker, "7", "log.roll.ms=1"):                          kerr.InvalidRequest,
		alterRequest(ofBroker, "../topics/t", "log.roll.ms=1"):                kerr.InvalidRequest,
		alterRequest(kmsg.ConfigResourceTypeBrokerLogger, "0", "kafka=DEBUG"): kerr.InvalidRequest,
	} {
		probe.Code(t, fmt.Sprintf("%+v", request.Resources), c.tryAlter(request), want)
	}
	for _, path := range []string{"/config/changes", "/config/brokers"} {
		children, _, err := c.zk.Children(path)
		probe.Must(t, err)
		probe.Equal(t, path, len(children), 0)
	}
}

func TestDescribeLogDirsGivesTheSizesOnDisk(t *testing.T) {
	c := start(t, 1, probe.Settings{"log.segment.bytes": "1000"})
	c.create("t", 0)
	c.create("other", 0)
	for range 5 {
		c.fill("t")
	}
	var want int64
	files, err := os.ReadDir(c.logs(0, "t")[0])
	probe.Must(t, err)
	for _, file := range files {
		if info, err := file.Info(); err == nil && strings.HasSuffix(file.Name(), ".log") {
			want += info.Size()
		}
	}
	request := &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: "t", Partitions: []int32{0, 7}}}}
	for version := range int16(3) {
		dir := probe.Only(t, probe.Ask[*kmsg.DescribeLogDirsResponse](c.dial(0), version, request).Dirs)
		probe.Equal(t, "dir", dir.Dir, c.LogDirs(0)[0])
		probe.Equal(t, "size", probe.Only(t, probe.Only(t, dir.Topics).Partitions).Size, want)
	}
	all := probe.Ask[*kmsg.DescribeLogDirsResponse](c.dial(0), 2, kmsg.NewPtrDescribeLogDirsRequest())
	probe.Equal(t, "topics", len(probe.Only(t, all.Dirs).Topics), 2)
}

func TestLogDirsNamesADirThatIsOffline(t *testing.T) {
	sound, broken := t.TempDir(), filepath.Join(t.TempDir(), "disk")
	c := start(t, 1, probe.Settings{"log.dirs": sound + "," + broken})
	c.Stop(0)
	probe.Must(t, os.RemoveAll(broken))
	probe.Must(t, os.WriteFile(broken, nil, 0o644))
	c.Restart(0)
	probe.Equal(t, "log dirs", c.tool("log-dirs $B --describe --json").OK(t), fmt.Sprintf(`{"brokers":[{"broker":0,"logDirs":[`+
		`{"partitions":[],"error":null,"logDir":%q},{"partitions":[],"error":"org.apache.kafka.common.errors.KafkaStorageException","logDir":%q}`+
		`]}],"version":1}`+"\n", sound, broken))
}

func TestSecretsThatKafkaLeftAreNeverShown(t *testing.T) {
	const key = "listener.name.inner.ssl.key.password"
	c := start(t, 1, nil)
	c.write("/config/brokers/0", `{"version":1,"config":{"`+key+`":"hush"}}`)
	probe.Equal(t, "through ZooKeeper", c.tool("configs $Z --describe --broker 0").OK(t), "Configs for brokers '0' are "+key+"=null\n")
	probe.Equal(t, "through the broker", strings.Contains(c.tool("configs $B --describe --broker 0 --all").OK(t), "hush"), false)
	c.tool("configs $Z --alter --broker 0 --delete-config " + key).OK(t)
}
