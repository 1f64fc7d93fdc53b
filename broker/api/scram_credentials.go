package api

// Unlike Kafka, any broker takes a change and not only the controller, and it refuses
// a salted password of the wrong length, with which nobody could log in.

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/broker/security/scram"
	"gregor/protocol"
	"gregor/zkclient"
)

const (
	// maxUserNameBytes keeps a name from making a request too large for ZooKeeper.
	maxUserNameBytes = 1024
	// credentialPatience bounds the wait for a change to reach this broker, since a later one may have replaced it.
	credentialPatience = 2 * time.Second
)

var scramHandlers = family{
	kmsg.DescribeUserSCRAMCredentials: plain((*session).describeCredentials),
	kmsg.AlterUserSCRAMCredentials:    plain((*session).alterCredentials),
}

func checkUserName(user string, code protocol.Code) error {
	if user == "" || len(user) > maxUserNameBytes {
		return protocol.Errorf(code, "a user's name must have 1 to %d bytes", maxUserNameBytes)
	}
	return nil
}

func (s *session) describeCredentials(request *kmsg.DescribeUserSCRAMCredentialsRequest, response *kmsg.DescribeUserSCRAMCredentialsResponse) {
	all, asked := len(request.Users) == 0, map[string]int{}
	var entities []zkclient.ClientEntity
	for _, user := range request.Users {
		if asked[user.Name]++; asked[user.Name] == 1 && checkUserName(user.Name, protocol.ResourceNotFound) == nil {
			entities = append(entities, zkclient.UserEntity(user.Name))
		}
	}
	var configs zkclient.ClientConfigs
	err := s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) (err error) {
		if all {
			configs, err = zk.AllClientConfigs(ctx)
		} else {
			configs, err = zk.ClientConfigs(ctx, entities)
		}
		return err
	})
	if err != nil {
		response.ErrorCode, response.ErrorMessage = int16(protocol.CodeOf(err)), protocol.MessageOf(err)
		return
	}
	for entity := range configs.Found {
		if user, ok := entity.UserName(); ok && all {
			asked[user] = 1
		}
	}
	for _, user := range slices.Sorted(maps.Keys(asked)) {
		infos, err := credentialInfos(user, configs)
		if asked[user] > 1 {
			infos, err = nil, protocol.Errorf(protocol.DuplicateResource, "the request names this user twice")
		}
		if code := protocol.CodeOf(err); !all || code != protocol.ResourceNotFound {
			response.Results = append(response.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{
				User: user, ErrorCode: int16(code), ErrorMessage: protocol.MessageOf(err), CredentialInfos: infos,
			})
		}
	}
}

type credentialInfo = kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo

func credentialInfos(user string, configs zkclient.ClientConfigs) ([]credentialInfo, error) {
	entity := zkclient.UserEntity(user)
	if err := configs.Unreadable[entity]; err != nil {
		return nil, err
	}
	var infos []credentialInfo
	for _, m := range scram.Mechanisms {
		if stored, ok := configs.Found[entity][m.Name]; ok {
			c, err := m.Decode(stored)
			if err != nil {
				return nil, err
			}
			infos = append(infos, credentialInfo{Mechanism: m.Code, Iterations: int32(c.Iterations)})
		}
	}
	if len(infos) == 0 {
		return nil, protocol.Errorf(protocol.ResourceNotFound, "the user %.100q has no SCRAM credential", user)
	}
	return infos, nil
}

// credentialChange is all that a request asks for one user, which happens wholly or not at all.
type credentialChange struct {
	user   string
	stored map[string]string // by mechanism; empty to delete
	err    error
}

// add notes one deletion or upsertion. What is wrong with one in itself outranks its being a duplicate, as in Kafka.
func (c *credentialChange) add(mechanism int8, encode func(*scram.Mechanism) (string, error)) {
	m := scram.Numbered(mechanism)
	switch {
	case c.err != nil && protocol.CodeOf(c.err) != protocol.DuplicateResource:
		return
	case m == nil:
		c.err = protocol.Errorf(protocol.UnsupportedSASLMechanism, "no SCRAM mechanism has the number %d", mechanism)
		return
	}
	stored, err := encode(m)
	if _, twice := c.stored[m.Name]; err != nil {
		c.err = protocol.Errorf(protocol.UnacceptableCredential, "%v", err)
	} else if twice {
		c.err = protocol.Errorf(protocol.DuplicateResource, "the request changes this user's %s credential twice", m.Name)
	}
	c.stored[m.Name] = stored
}

func (c *credentialChange) apply(config map[string]string) error {
	for mechanism, stored := range c.stored {
		if _, exists := config[mechanism]; stored != "" {
			config[mechanism] = stored
		} else if exists {
			delete(config, mechanism)
		} else {
			return protocol.Errorf(protocol.ResourceNotFound, "the user has no %s credential to delete", mechanism)
		}
	}
	return nil
}

// credentialChanges checks a request, and returns its changes in the order of their users' first mention.
func credentialChanges(request *kmsg.AlterUserSCRAMCredentialsRequest) []*credentialChange {
	var changes []*credentialChange
	byUser := map[string]*credentialChange{}
	of := func(user string) *credentialChange {
		if byUser[user] == nil {
			byUser[user] = &credentialChange{user, map[string]string{}, checkUserName(user, protocol.UnacceptableCredential)}
			changes = append(changes, byUser[user])
		}
		return byUser[user]
	}
	for _, d := range request.Deletions {
		of(d.Name).add(d.Mechanism, func(*scram.Mechanism) (string, error) { return "", nil })
	}
	for _, u := range request.Upsertions {
		of(u.Name).add(u.Mechanism, func(m *scram.Mechanism) (string, error) {
			c, err := m.FromSaltedPassword(u.Salt, u.SaltedPassword, int(u.Iterations))
			return c.Encode(), err
		})
	}
	return changes
}

func (s *session) alterCredentials(request *kmsg.AlterUserSCRAMCredentialsRequest, response *kmsg.AlterUserSCRAMCredentialsResponse) {
	changes := credentialChanges(request)
	var outOfReach error
	for _, c := range changes {
		if c.err = cmp.Or(c.err, outOfReach); c.err != nil {
			continue
		}
		c.err = s.withZooKeeper(zooKeeperPatience, func(ctx context.Context, zk *zkclient.Session) error {
			return zk.UpdateClientConfig(ctx, zkclient.UserEntity(c.user), c.apply)
		})
		if protocol.CodeOf(c.err) == protocol.RequestTimedOut {
			outOfReach = c.err
		}
	}
	// Changes reach the store only from ZooKeeper, and so in order. Waiting
	// for them lets the client rely on this broker as soon as it is answered.
	ctx, cancel := context.WithTimeout(s.ctx, credentialPatience)
	defer cancel()
	for _, c := range changes {
		if c.err == nil {
			s.Logger.Infof("%.100q changed the SCRAM credentials of %.100q", s.client.Principal, c.user)
			s.Credentials.Await(ctx, c.user, c.stored)
		}
		response.Results = append(response.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: c.user, ErrorCode: int16(protocol.CodeOf(c.err)), ErrorMessage: protocol.MessageOf(c.err),
		})
	}
}
