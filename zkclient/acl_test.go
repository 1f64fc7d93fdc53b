package zkclient_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func TestACLsOnEachServer(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		for name, test := range map[string]func(*testing.T, *tree){
			"shape":          aclsHaveKafkasShape,
			"names":          aclNameCannotLeaveItsPlace,
			"concurrent":     concurrentACLEditsAreAllKept,
			"recreated":      aclEditNoticesAZnodeThatWasMadeAnew,
			"lost reply":     aclEditSurvivesALostReply,
			"oversized":      oversizedACLsFailAlone,
			"unreadable":     unreadableACLsAreReportedAndNeverOverwritten,
			"notices":        aclFeedReadsOnlyWhatNoticesName,
			"missed notices": aclFeedReadsEverythingAfterAMissedNotice,
			"nested":         aclZnodeWithChildrenIsEmptied,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newTree(t, addr, "/"+name))
			})
		}
	})
}

type aclsByResource = map[zkclient.ACLResource][]zkclient.ACLEntry

func topicResource(name string) zkclient.ACLResource {
	return zkclient.ACLResource{Type: kmsg.ACLResourceTypeTopic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: name}
}

func mayRead(users ...string) (entries []zkclient.ACLEntry) {
	for _, user := range users {
		entries = append(entries, zkclient.ACLEntry{Principal: "User:" + user, Host: "*", Operation: kmsg.ACLOperationRead, Permission: kmsg.ACLPermissionTypeAllow})
	}
	return entries
}

const aliceMayRead = `{"version":1,"acls":[{"principal":"User:alice","permissionType":"Allow","operation":"Read","host":"*"}]}`

func (z *tree) grant(session *zkclient.Session, r zkclient.ACLResource, added []zkclient.ACLEntry) error {
	return session.EditACLs(z.ctx, []zkclient.ACLResource{r},
		func(_ zkclient.ACLResource, entries []zkclient.ACLEntry) []zkclient.ACLEntry {
			return append(entries, added...)
		})[r]
}

func (z *tree) revokeAll(session *zkclient.Session, resources ...zkclient.ACLResource) {
	z.t.Helper()
	failed := session.EditACLs(z.ctx, resources, func(zkclient.ACLResource, []zkclient.ACLEntry) []zkclient.ACLEntry { return nil })
	equal(z.t, failed, map[zkclient.ACLResource]error{})
}

func (z *tree) pollACLs(feed *zkclient.ACLFeed) zkclient.ACLUpdate {
	z.t.Helper()
	update, err := feed.Poll(z.ctx)
	check(z.t, err)
	return update
}

func (z *tree) storedACLs() aclsByResource { return z.pollACLs(z.connect().FollowACLs()).Found }

func (z *tree) aclText(name string) string {
	z.t.Helper()
	data, _, err := z.raw.Get(z.chroot + name)
	check(z.t, err)
	return string(data)
}

func aclsHaveKafkasShape(t *testing.T, z *tree) {
	session := z.connect()
	prefix := zkclient.ACLResource{Type: kmsg.ACLResourceTypeTransactionalId, Pattern: kmsg.ACLResourcePatternTypePrefixed, Name: "pay:<&>"}
	denial := []zkclient.ACLEntry{{Principal: `User:CN="a"`, Host: "192.0.2.7", Operation: kmsg.ACLOperationDescribeConfigs, Permission: kmsg.ACLPermissionTypeDeny}}
	check(t, z.grant(session, topicResource("orders"), mayRead("alice", "alice")))
	check(t, z.grant(session, topicResource("orders"), mayRead("alice")))
	check(t, z.grant(session, prefix, denial))

	equal(t, z.aclText("/kafka-acl/Topic/orders"), aliceMayRead)
	equal(t, z.aclText("/kafka-acl-changes/acl_changes_0000000000"), "TOPIC:orders")
	equal(t, z.exists("/kafka-acl-changes/acl_changes_0000000001"), false)
	equal(t, z.aclText("/kafka-acl-extended/prefixed/TransactionalId/pay:<&>"),
		`{"version":1,"acls":[{"principal":"User:CN=\"a\"","permissionType":"Deny","operation":"DescribeConfigs","host":"192.0.2.7"}]}`)
	equal(t, z.aclText("/kafka-acl-extended-changes/acl_changes_0000000000"), `{"version":1,"resourceType":"TRANSACTIONAL_ID","name":"pay:<&>","patternType":"PREFIXED"}`)
	equal(t, z.storedACLs(), aclsByResource{topicResource("orders"): mayRead("alice"), prefix: denial})

	z.revokeAll(session, topicResource("orders"), prefix)
	equal(t, z.exists("/kafka-acl/Topic/orders"), false)
	equal(t, z.aclText("/kafka-acl-changes/acl_changes_0000000001"), "TOPIC:orders")
}

func aclNameCannotLeaveItsPlace(t *testing.T, z *tree) {
	session, want := z.connect(), aclsByResource{}
	for _, name := range []string{"a", "a%2Fb", "a b", "...", ".a", "*", "заказы", `"\`} {
		check(t, z.grant(session, topicResource(name), mayRead("alice")))
		want[topicResource(name)] = mayRead("alice")
	}
	for _, name := range []string{"a/b", "../Group/g", "/", "", ".", "..", "a\x00", "a\n", "\xff", "😀", strings.Repeat("a", 2000)} {
		failsWith(t, z.grant(session, topicResource(name), mayRead("eve")), zkclient.ErrBadName)
	}
	feed := session.FollowACLs()
	equal(t, z.pollACLs(feed).Found, want)

	z.put("/kafka-acl/Topic/a/b", aliceMayRead)
	z.leaveACLNotice("Topic:a/b")
	equal(t, z.pollACLs(feed).Found, want)
}

func (z *tree) leaveACLNotice(text string) {
	z.t.Helper()
	_, err := z.raw.Create(z.chroot+"/kafka-acl-changes/acl_changes_", []byte(text), zk.FlagSequence, zk.WorldACL(zk.PermAll))
	check(z.t, err)
}

func concurrentACLEditsAreAllKept(t *testing.T, z *tree) {
	var editors sync.WaitGroup
	var users []string
	for editor := range 4 {
		session := z.connect()
		own := []string{fmt.Sprint(editor, "a"), fmt.Sprint(editor, "b"), fmt.Sprint(editor, "c"), fmt.Sprint(editor, "d")}
		users = append(users, own...)
		editors.Go(func() {
			for _, user := range own {
				if err := z.grant(session, topicResource("t"), mayRead(user)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	editors.Wait()
	equal(t, z.storedACLs(), aclsByResource{topicResource("t"): mayRead(users...)})
}

func aclEditNoticesAZnodeThatWasMadeAnew(t *testing.T, z *tree) {
	other, r := z.connect(), topicResource("t")
	check(t, z.grant(other, r, mayRead("revoked")))
	session, wire := z.connectByWire()
	wire.beforeWrite.Store(new(func() {
		z.revokeAll(other, r)
		check(t, z.grant(other, r, mayRead("meanwhile")))
	}))
	check(t, z.grant(session, r, mayRead("slow")))
	equal(t, z.storedACLs(), aclsByResource{r: mayRead("meanwhile", "slow")})
}

func aclEditSurvivesALostReply(t *testing.T, z *tree) {
	session, wire := z.connectByWire()
	check(t, session.CreateACLPaths(z.ctx))
	wire.repliesToLose.Store(1)
	check(t, z.grant(session, topicResource("t"), mayRead("alice")))
	equal(t, z.storedACLs(), aclsByResource{topicResource("t"): mayRead("alice")})
	equal(t, z.exists("/kafka-acl-changes/acl_changes_0000000001"), false)
}

func oversizedACLsFailAlone(t *testing.T, z *tree) {
	want := aclsByResource{topicResource("large"): mayRead(strings.Repeat("x", 900_000)), topicResource("next"): mayRead(strings.Repeat("x", 200_000))}
	for i := range 600 {
		want[topicResource(fmt.Sprint(i))] = mayRead("alice")
	}
	session, resources := z.connect(), slices.AppendSeq([]zkclient.ACLResource{topicResource("huge")}, maps.Keys(want))
	failed := session.EditACLs(z.ctx, resources, func(r zkclient.ACLResource, _ []zkclient.ACLEntry) []zkclient.ACLEntry {
		if r.Name == "huge" {
			return mayRead(strings.Repeat("x", 1<<20))
		}
		return want[r]
	})
	failsWith(t, failed[topicResource("huge")], zkclient.ErrTooLarge)
	equal(t, len(failed), 1)
	equal(t, maps.EqualFunc(z.storedACLs(), want, slices.Equal), true)
	z.revokeAll(session, resources...)
	equal(t, len(z.storedACLs()), 0)
}

func unreadableACLsAreReportedAndNeverOverwritten(t *testing.T, z *tree) {
	session := z.connect()
	damaged := []string{
		"{", "null", `{"version":1}`, `{"version":2,"acls":[]}`,
		strings.Replace(aliceMayRead, "Read", "Peek", 1), strings.Replace(aliceMayRead, "Allow", "Any", 1),
		strings.Replace(aliceMayRead, "User:", "", 1), strings.Replace(aliceMayRead, "host", "ghost", 1),
	}
	for i, data := range damaged {
		z.put(fmt.Sprint("/kafka-acl/Topic/", i), data)
	}
	feed := session.FollowACLs()
	equal(t, len(z.pollACLs(feed).Unreadable), len(damaged))
	if err := z.grant(session, topicResource("0"), mayRead("bob")); err == nil || z.aclText("/kafka-acl/Topic/0") != "{" {
		t.Errorf("an edit of a malformed znode gave %v", err)
	}

	z.put("/kafka-acl/Topic/0", aliceMayRead)
	update := z.pollACLs(feed)
	equal(t, update.Found, aclsByResource{topicResource("0"): mayRead("alice")})
	equal(t, len(update.Unreadable), len(damaged)-1)
}

func aclFeedReadsOnlyWhatNoticesName(t *testing.T, z *tree) {
	session := z.connect()
	feed := session.FollowACLs()
	equal(t, z.pollACLs(feed).Complete, true)
	expectOnly := func(r zkclient.ACLResource) {
		t.Helper()
		await(z, "a change", feed.Changed())
		update := z.pollACLs(feed)
		equal(t, update.Resources, []zkclient.ACLResource{r})
		equal(t, update.Complete, false)
	}
	for _, name := range []string{"a", "b", "c"} {
		check(t, z.grant(session, topicResource(name), mayRead("alice")))
		expectOnly(topicResource(name))
	}
	check(t, feed.Purge(z.ctx))
	equal(t, z.exists("/kafka-acl-changes/acl_changes_0000000000"), true)
	check(t, feed.Purge(z.ctx))
	left, _, err := z.raw.Children(z.chroot + "/kafka-acl-changes")
	check(t, err)
	equal(t, left, []string{"acl_changes_0000000002"})

	// As Kafka 0.11 words it.
	z.leaveACLNotice("TransactionalId:a:b")
	expectOnly(zkclient.ACLResource{Type: kmsg.ACLResourceTypeTransactionalId, Pattern: kmsg.ACLResourcePatternTypeLiteral, Name: "a:b"})
}

func aclFeedReadsEverythingAfterAMissedNotice(t *testing.T, z *tree) {
	session := z.connect()
	check(t, z.grant(session, topicResource("revoked"), mayRead("alice")))
	feed := session.FollowACLs()
	z.pollACLs(feed)
	z.revokeAll(session, topicResource("revoked"))
	check(t, z.grant(session, topicResource("kept"), mayRead("alice")))
	z.remove("/kafka-acl-changes/acl_changes_0000000001")

	update := z.pollACLs(feed)
	equal(t, update.Complete, true)
	equal(t, update.Found, aclsByResource{topicResource("kept"): mayRead("alice")})
}

func aclZnodeWithChildrenIsEmptied(t *testing.T, z *tree) {
	z.put("/kafka-acl/Topic/a", aliceMayRead)
	z.put("/kafka-acl/Topic/a/b", aliceMayRead)
	z.revokeAll(z.connect(), topicResource("a"))
	equal(t, z.aclText("/kafka-acl/Topic/a"), `{"version":1,"acls":[]}`)
}
