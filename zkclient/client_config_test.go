package zkclient_test

import (
	"maps"
	"strconv"
	"sync"
	"testing"

	"gregor/zkclient"
	"gregor/zkclient/zktest"
)

func TestClientConfigsOnEachServer(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		t.Run("shape", func(t *testing.T) { clientConfigsHaveKafkasShape(t, newTree(t, addr, "/shape")) })
		t.Run("rivals", func(t *testing.T) { pruningLosesNoRivalsConfig(t, newTree(t, addr, "/rivals")) })
	})
}

func replaceWith(config map[string]string) func(map[string]string) error {
	return func(stored map[string]string) error {
		clear(stored)
		maps.Copy(stored, config)
		return nil
	}
}

func clientConfigsHaveKafkasShape(t *testing.T, z *tree) {
	type name = zkclient.EntityName
	paths := map[zkclient.ClientEntity]string{
		{User: name{Name: "alice"}, ClientID: zkclient.DefaultName}:     "users/alice/clients/<default>",
		{User: zkclient.DefaultName, ClientID: name{Name: "<default>"}}: "users/<default>/clients/%3Cdefault%3E",
		{User: name{Name: "CN=a b+c"}}:                                  "users/CN%3Da%20b%2Bc",
		{ClientID: name{Name: "c/1*~é._-"}}:                             "clients/c%2F1%2A%7E%C3%A9._-",
		{User: name{Name: ".."}}:                                        "users/%2E%2E",
	}
	session, config := z.connect(), map[string]string{"producer_byte_rate": "5"}
	feed, err := session.FollowConfigChanges(z.ctx)
	check(t, err)
	defer feed.Close()
	want := map[zkclient.ClientEntity]map[string]string{}
	for entity, path := range paths {
		check(t, session.UpdateClientConfig(z.ctx, entity, replaceWith(config)))
		z.expect("/config/"+path, `{"version":1,"config":{"producer_byte_rate":"5"}}`)
		z.expect("/config/changes/config_change_000000000"+strconv.Itoa(len(want)), `{"version":2,"entity_path":"`+path+`"}`)
		changes, err := feed.Next(z.ctx)
		check(t, err)
		changed, _ := changes[0].ClientEntity()
		equal(t, changed, entity)
		want[entity] = config
	}
	z.put("/config/users/not escaped", `{"version":1,"config":{"producer_byte_rate":"5"}}`)
	z.put("/config/clients/broken", `{`)
	all, err := session.AllClientConfigs(z.ctx)
	check(t, err)
	equal(t, all.Found, want)
	equal(t, len(all.Unreadable), 1)

	for entity, path := range paths {
		check(t, session.UpdateClientConfig(z.ctx, entity, replaceWith(nil)))
		equal(t, z.exists("/config/"+path), false)
	}
	equal(t, z.exists("/config/users/alice"), false)
}

func pruningLosesNoRivalsConfig(t *testing.T, z *tree) {
	session, config := z.connect(), map[string]string{"request_percentage": "1"}
	var rivals sync.WaitGroup
	for _, clientID := range []string{"", "a", "b"} {
		entity := zkclient.ClientEntity{User: zkclient.EntityName{Name: "alice"}, ClientID: zkclient.EntityName{Name: clientID}}
		rivals.Go(func() {
			for range 20 {
				for _, next := range []map[string]string{config, {}} {
					if err := session.UpdateClientConfig(z.ctx, entity, replaceWith(next)); err != nil {
						t.Error(err)
					}
					if got, err := session.ClientConfig(z.ctx, entity); err != nil || !maps.Equal(got, next) {
						t.Errorf("%v has %v and error %v, want %v", entity, got, err, next)
					}
				}
			}
		})
	}
	rivals.Wait()
}
