package zkclient_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

const (
	brokers = "kafka:pw"

	openToAll = "world:31"
	readable  = "kafka:31 world:1"
	hidden    = "kafka:31"
)

func (z *tree) connectAs(ownership zkclient.Ownership, credentials ...string) *zkclient.Session {
	z.t.Helper()
	cfg := z.config()
	cfg.Ownership, cfg.Credentials, cfg.Remedy = ownership, credentials, "the remedy"
	return z.connectWith(cfg)
}

// expectACLs checks, by path, who has which permissions.
func (z *tree) expectACLs(want map[string]string) {
	z.t.Helper()
	raw, got := z.connectAs(zkclient.AsFound, brokers, "next:pw").Raw(), map[string]string{}
	for path := range want {
		n, err := raw.ACL(z.ctx, path)
		check(z.t, err)
		var entries []string
		for _, entry := range n.ACL {
			name, _, _ := strings.Cut(strings.Replace(entry.ID, "anyone", "world", 1), ":")
			entries = append(entries, fmt.Sprint(name, ":", entry.Perms))
		}
		got[path] = strings.Join(entries, " ")
	}
	equal(z.t, got, want)
}

func (z *tree) addUser(session *zkclient.Session, name string) error {
	return session.UpdateClientConfig(z.ctx, zkclient.UserEntity(name), func(config map[string]string) error {
		config["SCRAM-SHA-256"] = "secret"
		return nil
	})
}

func newZnodesHaveKafkasACLs(t *testing.T, z *tree) {
	session := z.connectAs(zkclient.Own, brokers)
	check(t, z.addUser(session, "alice"))
	z.elect(session)
	check(t, session.SetConsumerOffsets(z.ctx, "g", map[zkclient.TopicPartition]int64{{Topic: "t"}: 1}))
	z.expectACLs(map[string]string{
		"/brokers/ids": readable, "/controller": readable, "/config": readable, "/config/clients": readable,
		"/config/users": hidden, "/config/users/alice": hidden, "/config/brokers": hidden,
		"/consumers": openToAll, "/consumers/g/offsets/t/0": openToAll,
	})
}

func strangerIsToldTheRemedy(t *testing.T, z *tree) {
	owner := z.connectAs(zkclient.Own, brokers)
	check(t, z.addUser(owner, "alice"))
	check(t, owner.CheckAccess(z.ctx))
	for _, stranger := range []*zkclient.Session{z.connectAs(zkclient.OwnIfNew), z.connectAs(zkclient.OwnIfNew, "kafka:guess")} {
		_, readErr := stranger.ClientConfig(z.ctx, zkclient.UserEntity("alice"))
		_, listErr := stranger.AllClientConfigs(z.ctx)
		_, writeErr := stranger.RequestPreferredElection(z.ctx, nil)
		_, openErr := stranger.Unsecure(z.ctx)
		for _, err := range []error{readErr, listErr, writeErr, openErr, z.addUser(stranger, "mallory"), stranger.CheckAccess(z.ctx)} {
			failsWith(t, err, zkclient.ErrDenied)
			equal(t, strings.HasSuffix(err.Error(), "; the remedy"), true)
		}
		check(t, stranger.SetConsumerOffsets(z.ctx, fmt.Sprint(stranger.ID()), map[zkclient.TopicPartition]int64{{Topic: "t"}: 1}))
	}
}

func toolProtectsZnodesAsTheTreeIsProtected(t *testing.T, z *tree) {
	tool := z.connectAs(zkclient.OwnIfNew, "next:pw", brokers)
	check(t, z.addUser(z.connect(), "first"))
	check(t, z.addUser(tool, "open"))
	z.expectACLs(map[string]string{"/config/users/open": openToAll})

	_, err := z.connectAs(zkclient.Own, brokers).Secure(z.ctx, false)
	check(t, err)
	check(t, z.addUser(tool, "secured"))
	z.expectACLs(map[string]string{"/config/users/secured": hidden})
}

func toolWithCredentialsSecuresATreeThatItBegins(t *testing.T, z *tree) {
	check(t, z.addUser(z.connectAs(zkclient.OwnIfNew, brokers), "alice"))
	z.expectACLs(map[string]string{"/config": readable, "/config/users/alice": hidden})
}

func treeIsSecuredRotatedAndOpened(t *testing.T, z *tree) {
	for _, path := range []string{"/config/users/alice/clients/c", "/delegation_token/tokens/t", "/kafka-acl/Topic/t", "/consumers/g", "/other"} {
		z.put(path, "{}")
	}
	_, err := z.raw.SetACL(z.chroot+"/kafka-acl/Topic/t", slices.Concat(zk.WorldACL(zk.PermAll), zk.DigestACL(zk.PermAll, "planted", "pw")), -1)
	check(t, err)
	secure := func(credentials ...string) int {
		done, err := z.connectAs(zkclient.Own, credentials...).Secure(z.ctx, false)
		check(t, err)
		return done.Changed
	}
	equal(t, secure(brokers), 12)
	equal(t, secure(brokers), 0)
	z.expectACLs(map[string]string{
		"/": readable, "/kafka-acl/Topic/t": readable, "/config/users/alice/clients/c": hidden, "/delegation_token/tokens/t": hidden,
		"/consumers/g": openToAll, "/other": openToAll,
	})

	secure(brokers, "next:pw")
	secure("next:pw")
	z.expectACLs(map[string]string{"/config/users/alice": "next:31"})

	opened, err := z.connectAs(zkclient.AsFound, "next:pw").Unsecure(z.ctx)
	check(t, err)
	equal(t, opened, 12)
	z.expectACLs(map[string]string{"/": openToAll, "/config/users/alice": openToAll})
}

func znodeThatIsAnothersFailsTheSecuring(t *testing.T, z *tree) {
	z.put("/kafka-acl/Topic/t", "{}")
	_, err := z.raw.SetACL(z.chroot+"/kafka-acl/Topic/t", slices.Concat(zk.WorldACL(zk.PermRead), zk.DigestACL(zk.PermAll, "planted", "pw")), -1)
	check(t, err)
	_, err = z.connectAs(zkclient.Own, brokers).Secure(z.ctx, false)
	failsWith(t, err, zkclient.ErrDenied)
	equal(t, strings.Contains(err.Error(), `/kafka-acl/Topic/t" belongs to ["digest:planted"]`), true)
}

func credentialsComeFirstOnEveryConnection(t *testing.T, z *tree) {
	proxy := zktest.NewProxy(t, z.addr)
	cfg := z.config()
	cfg.Servers, cfg.Credentials, cfg.Ownership = []string{proxy.Addr()}, []string{brokers}, zkclient.Own
	session := z.connectWith(cfg)
	t.Cleanup(proxy.Restore)
	other := z.connectAs(zkclient.Own, brokers)
	check(t, z.addUser(other, "alice"))
	watcher := session.NewWatcher()
	defer watcher.Close()
	for i := range 5 {
		_, err := watcher.TopicNames(z.ctx)
		check(t, err)
		proxy.Cut()
		queued := make(chan error)
		go func() { queued <- z.addUser(session, "alice") }()
		_, err = other.Raw().Create(z.ctx, fmt.Sprint("/brokers/topics/t", i), nil, 0, zk.WorldACL(zk.PermAll))
		check(t, err)
		proxy.Restore()
		await(z, "the watch", watcher.Changed())
		equal(t, watcher.Take(), zkclient.Changes{TopicNames: true})
		check(t, await(z, "the write", queued))
	}
}

func TestSharedRootIsLockedOnlyOnRequest(t *testing.T) {
	t.Parallel()
	z := newTree(t, zktest.Embedded(t), "")
	z.put("/hbase", "")
	z.put("/config", "")
	session := z.connectAs(zkclient.Own, brokers)
	done, err := session.Secure(z.ctx, false)
	check(t, err)
	equal(t, done, zkclient.Secured{Changed: 1, Neighbour: "/hbase"})
	z.expectACLs(map[string]string{"/": openToAll, "/config": readable})
	_, err = session.Secure(z.ctx, true)
	check(t, err)
	z.expectACLs(map[string]string{"/": readable, "/hbase": openToAll})
}
