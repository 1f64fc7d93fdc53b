package access

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/brokertest"
	"gregor/tests/internal/probe"
	"gregor/zkclient/zktest"
)

const (
	admin, guest = "admin", "guest"
	// confidential is in every record, offset, subscription and user name that a scene stores.
	confidential = "confidential"
)

// site is one broker with an authorizer, a listener that asks for a password and one that does not.
type site struct {
	secured, open string
}

func newSite(t *testing.T) (site, probe.Settings) {
	s := site{secured: zktest.FreeAddr(t), open: zktest.FreeAddr(t)}
	return s, probe.Settings{
		"listeners":                      "SASL_PLAINTEXT://" + s.secured + ",PLAINTEXT://" + s.open,
		"security.inter.broker.protocol": "SASL_PLAINTEXT", "sasl.enabled.mechanisms": "PLAIN", "sasl.mechanism.inter.broker.protocol": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required ` +
			`username="admin" password="admin-word" user_admin="admin-word" user_guest="guest-word";`,
		"connection.failed.authentication.delay.ms": "0",
		"authorizer.class.name":                     "kafka.security.authorizer.AclAuthorizer", "super.users": "User:" + admin,
		"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1",
		"group.initial.rebalance.delay.ms": "0", "delete.topic.enable": "true",
	}
}

func startGregor(t *testing.T) site {
	s, settings := newSite(t)
	brokertest.Start(t, brokertest.Options{Settings: settings})
	return s
}

// beginLogin leaves the request with the password for the caller to send.
func (s site) beginLogin(t *testing.T, user, password string) (*probe.Conn, probe.Call) {
	t.Helper()
	c := probe.Dial(t, s.secured)
	probe.Code(t, "SaslHandshake", probe.Ask[*kmsg.SASLHandshakeResponse](c, 1, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, nil)
	return c, c.Prepare(2, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
}

func (s site) login(t *testing.T, user string) *probe.Conn {
	t.Helper()
	c, login := s.beginLogin(t, user, user+"-word")
	c.Write(login.Frame)
	probe.Code(t, "SaslAuthenticate", c.Receive(login).(*kmsg.SASLAuthenticateResponse).ErrorCode, nil)
	return c
}

// scene is a topic, a group and an open transaction for a request to aim at.
type scene struct {
	t          *testing.T
	admin      *probe.Conn
	topic      string
	topicID    [16]byte
	absent     string // a topic's name
	member     *probe.Member
	group      string // the member's
	idleGroup  string // has an offset and no member
	transactor *probe.Transactor
	batch      *kmsg.ProduceRequest
}

func (s site) newScene(t *testing.T, a attempt) *scene {
	c := s.login(t, admin)
	sc := &scene{t: t, admin: c, absent: probe.TopicName(), group: probe.GroupName(), idleGroup: probe.GroupName()}
	sc.topic = c.CreateTopic(1, nil)
	c.AwaitLeader(sc.topic)
	sc.topicID = c.Metadata(sc.topic).TopicID
	c.Produce(sc.topic, probe.Values(confidential))
	c.AwaitGroup(sc.group)
	sc.member = c.Member(sc.group, confidential).Enter()
	commit := probe.CommitRequest(sc.idleGroup, sc.topic, 1)
	commit.Topics[0].Partitions[0].Metadata = new(confidential)
	probe.Code(t, "OffsetCommit", c.Commit(probe.OffsetCommitVersion, commit), nil)
	sc.transactor = c.NewTransactor("transactor-"+sc.group, 10*probe.TimeoutMillis)
	sc.transactor.Write(c, sc.topic, confidential)
	sc.setACLs(nil, nil)
	if a.prepare != nil {
		a.prepare(sc)
	}
	return sc
}

// need is an operation on a type of resource.
type need struct {
	operation kmsg.ACLOperation
	resource  kmsg.ACLResourceType
}

func (n need) String() string { return fmt.Sprint(n.operation, " on ", n.resource) }

// setACLs replaces those of the guest with ones for every resource of each type.
func (sc *scene) setACLs(allowed, denied []need) {
	sc.t.Helper()
	principal := "User:" + guest
	removed := probe.Ask[*kmsg.DeleteACLsResponse](sc.admin, 2, &kmsg.DeleteACLsRequest{Filters: []kmsg.DeleteACLsRequestFilter{anyACLOf(&principal)}})
	probe.Code(sc.t, "DeleteAcls", probe.Only(sc.t, removed.Results).ErrorCode, nil)
	var request kmsg.CreateACLsRequest
	for i, n := range slices.Concat(allowed, denied) {
		name, permission := "*", kmsg.ACLPermissionTypeAllow
		if n.resource == kmsg.ACLResourceTypeCluster {
			name = "kafka-cluster"
		}
		if i >= len(allowed) {
			permission = kmsg.ACLPermissionTypeDeny
		}
		request.Creations = append(request.Creations, newACL(principal, n, name, permission))
	}
	for _, result := range probe.Ask[*kmsg.CreateACLsResponse](sc.admin, 2, &request).Results {
		probe.Code(sc.t, "CreateAcls", result.ErrorCode, nil)
	}
}

func newACL(principal string, n need, name string, permission kmsg.ACLPermissionType) kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: n.resource, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: n.operation, PermissionType: permission,
	}
}

func anyACLOf(principal *string) kmsg.DeleteACLsRequestFilter {
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: principal,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func describeACLsOf(principal *string) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Principal: principal,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

// user names the scene's own user, for ACLs, quotas and credentials.
func (sc *scene) user() string { return confidential + "-" + sc.topic }

// state is all that an administrator can see of the scene, a line for each question.
func (sc *scene) state() string {
	quotas := kmsg.DescribeClientQuotasRequestComponent{EntityType: "user", Match: new(sc.user())}
	questions := []kmsg.Request{
		probe.MetadataRequest(sc.topic, sc.absent),
		probe.ListOffsetsRequest(sc.topic, probe.Earliest), probe.ListOffsetsRequest(sc.topic, probe.Latest),
		probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeTopic, sc.topic, "retention.ms"),
		probe.DescribeConfigsRequest(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms"),
		&kmsg.DescribeGroupsRequest{Groups: []string{sc.group, sc.idleGroup}},
		&kmsg.OffsetFetchRequest{Group: sc.idleGroup, RequireStable: true},
		&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{sc.transactor.ID}},
		describeACLsOf(new("User:" + sc.user())),
		&kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{quotas}},
		&kmsg.DescribeUserSCRAMCredentialsRequest{Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: sc.user()}}},
	}
	var lines []string
	for _, question := range questions {
		key := kmsg.Key(question.Key())
		lines = append(lines, fmt.Sprintf("%s %q", key.Name(), sc.admin.Receive(sc.admin.Send(lastVersion(key), question)).AppendTo(nil)))
	}
	lines = append(lines, fmt.Sprint(sc.admin.FetchOffset(0, probe.OffsetFetchRequest(sc.idleGroup, sc.topic, 0)).Offset))
	return strings.Join(lines, "\n")
}
