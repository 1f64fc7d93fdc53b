package zkclient

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Values of ConfigChange.EntityType.
const (
	EntityTopics  = "topics"
	EntityBrokers = "brokers"
	EntityIPs     = "ips"
)

type configJSON struct {
	Version int               `json:"version"`
	Config  map[string]string `json:"config"`
}

func encodeConfig(config map[string]string) []byte {
	if config == nil {
		config = map[string]string{}
	}
	return encode(configJSON{Version: 1, Config: config})
}

// config returns the overrides at path, never nil, and their version.
func (s *Session) config(ctx context.Context, path string) (map[string]string, int32, error) {
	config := map[string]string{}
	n, err := s.get(ctx, path)
	if isAbsent(err) {
		return config, NoVersion, nil
	}
	if err != nil || len(n.data) == 0 {
		return config, n.stat.Version, err
	}
	var stored configJSON
	err = n.decode(&stored)
	maps.Copy(config, stored.Config)
	return config, n.stat.Version, err
}

// TopicConfig returns a topic's overrides; they are empty if it has no config znode.
func (s *Session) TopicConfig(ctx context.Context, topic string) (map[string]string, error) {
	batch, err := s.TopicConfigs(ctx, []string{topic})
	if err != nil {
		return nil, err
	}
	return batch.Found[topic], batch.Unreadable[topic]
}

// TopicConfigs is TopicConfig for many topics. It sees every write that came
// before, so a topic that the controller has just announced never seems to lack
// its overrides.
func (s *Session) TopicConfigs(ctx context.Context, topics []string) (Batch[string, map[string]string], error) {
	if err := s.catchUp(ctx); err != nil {
		return Batch[string, map[string]string]{}, err
	}
	return readEach(ctx, topics, func(ctx context.Context, topic string) (map[string]string, error) {
		config, _, err := s.config(ctx, topicConfigPath(topic))
		return config, err
	})
}

// AllBrokers stands in for a broker's id, to name the settings that all brokers share.
const AllBrokers int32 = -1

// BrokerConfigs is TopicConfigs for brokers, which need not exist.
func (s *Session) BrokerConfigs(ctx context.Context, ids []int32) (Batch[int32, map[string]string], error) {
	if err := s.catchUp(ctx); err != nil {
		return Batch[int32, map[string]string]{}, err
	}
	return readEach(ctx, ids, func(ctx context.Context, id int32) (map[string]string, error) {
		config, _, err := s.config(ctx, brokerConfigPath(id))
		return config, err
	})
}

// ConfiguredBrokerIDs returns, in order, the brokers that have a config znode, AllBrokers among them.
func (s *Session) ConfiguredBrokerIDs(ctx context.Context) ([]int32, error) {
	names, err := s.children(ctx, brokerConfigsPath)
	var ids []int32
	for _, name := range names {
		if name == brokerEntity(AllBrokers) {
			ids = append(ids, AllBrokers)
		} else if id, err := parseIndex(name); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

// UpdateBrokerConfig is UpdateTopicConfig for a broker, which need not exist.
func (s *Session) UpdateBrokerConfig(ctx context.Context, id int32, edit func(config map[string]string) error) error {
	for {
		if err := s.editConfig(ctx, brokerConfigPath(id), EntityBrokers+"/"+brokerEntity(id), edit); !isConflict(err) {
			return err
		}
	}
}

func brokerEntity(id int32) string {
	if id == AllBrokers {
		return defaultEntity
	}
	return decimal(id)
}

// editConfig makes one attempt, on the given conditions.
func (s *Session) editConfig(ctx context.Context, path, entity string, edit func(config map[string]string) error, conditions ...op) error {
	config, version, err := s.config(ctx, path)
	if err != nil {
		return err
	}
	if err := edit(config); err != nil {
		return err
	}
	notice := encode(noticeJSON{Version: 2, EntityPath: entity})
	_, err = s.commitUnderBase(ctx, append(conditions, putOp(path, encodeConfig(config), version), sequentialOp(configNoticePrefix, notice))...)
	return err
}

// AllTopicConfigs returns the overrides of every topic that has a config znode.
func (s *Session) AllTopicConfigs(ctx context.Context) (Batch[string, map[string]string], error) {
	topics, err := s.children(ctx, topicConfigsPath)
	if err != nil {
		return Batch[string, map[string]string]{}, err
	}
	return s.TopicConfigs(ctx, topics)
}

// UpdateTopicConfig lets edit change a topic's overrides in place, and writes them
// together with the notice that tells the brokers. After a conflict or a lost reply
// edit runs again on the new overrides. It fails with ErrNotFound if there is no
// such topic, with ErrTooLarge, or with edit's error.
func (s *Session) UpdateTopicConfig(ctx context.Context, topic string, edit func(config map[string]string) error) error {
	for {
		n, err := s.get(ctx, topicPath(topic))
		if err != nil {
			return err
		}
		err = s.editConfig(ctx, topicConfigPath(topic), EntityTopics+"/"+topic, edit, checkOp(n.path, n.stat.Version))
		if !isConflict(err) {
			return err
		}
	}
}

// ConfigChange says whose config has changed.
type ConfigChange struct {
	// EntityType is EntityTopics, EntityBrokers, EntityIPs, "clients" or "users".
	EntityType string
	Name       string
}

// Concerns reports whether the change is to the settings of this broker, or to those that all share.
func (c ConfigChange) Concerns(brokerID int32) bool {
	return c.EntityType == EntityBrokers && (c.Name == brokerEntity(brokerID) || c.Name == brokerEntity(AllBrokers))
}

type noticeJSON struct {
	Version    int    `json:"version"`
	EntityPath string `json:"entity_path,omitempty"` // version 2
	EntityType string `json:"entity_type,omitempty"` // version 1
	EntityName string `json:"entity_name,omitempty"` // version 1
}

func (s *Session) readNotice(ctx context.Context, name string) (ConfigChange, error) {
	n, err := s.get(ctx, configChangesPath+"/"+name)
	if err != nil {
		return ConfigChange{}, err
	}
	var stored noticeJSON
	if err := n.decode(&stored); err != nil {
		return ConfigChange{}, err
	}
	change := ConfigChange{EntityType: stored.EntityType, Name: stored.EntityName}
	if stored.EntityPath != "" {
		change.EntityType, change.Name, _ = strings.Cut(stored.EntityPath, "/")
	}
	if change.EntityType == "" || change.Name == "" {
		return ConfigChange{}, n.malformed("it names no entity")
	}
	return change, nil
}

// ConfigNotices returns the names of the change notices, oldest first, and
// watches for more.
func (w *Watcher) ConfigNotices(ctx context.Context) ([]string, error) {
	return w.children(ctx, configChangesPath)
}

// PurgeConfigNotices deletes the named notices.
func (t *Term) PurgeConfigNotices(ctx context.Context, names []string) error {
	return t.removeChildren(ctx, configChangesPath, names)
}

// ConfigFeed delivers config changes to one goroutine.
type ConfigFeed struct {
	watcher *Watcher
	seen    []string // sorted
}

// FollowConfigChanges returns a feed of the changes from now on, which the caller
// must close. To miss nothing, open it first and then read the configs.
func (s *Session) FollowConfigChanges(ctx context.Context) (*ConfigFeed, error) {
	w := s.NewWatcher()
	seen, err := w.ConfigNotices(ctx)
	if err != nil {
		w.Close()
		return nil, err
	}
	return &ConfigFeed{watcher: w, seen: seen}, nil
}

// Close ends the feed.
func (f *ConfigFeed) Close() { f.watcher.Close() }

// Next blocks until configs have changed and says whose, each once. A malformed
// notice is logged and skipped. An error loses no change.
func (f *ConfigFeed) Next(ctx context.Context) ([]ConfigChange, error) {
	for {
		changes, err := f.poll(ctx)
		if err != nil || len(changes) > 0 {
			return changes, err
		}
		if err := f.watcher.wait(ctx); err != nil {
			return nil, err
		}
	}
}

func (f *ConfigFeed) poll(ctx context.Context) ([]ConfigChange, error) {
	s := f.watcher.session
	names, err := f.watcher.ConfigNotices(ctx)
	if err != nil {
		return nil, err
	}
	fresh := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, seen := slices.BinarySearch(f.seen, name)
		return seen
	})
	notices, err := readEach(ctx, fresh, s.readNotice)
	if err != nil {
		return nil, err
	}
	f.seen = names

	var changes []ConfigChange
	listed := map[ConfigChange]bool{}
	for _, name := range fresh {
		if change, found := notices.Found[name]; found && !listed[change] {
			changes, listed[change] = append(changes, change), true
		} else if err := notices.Unreadable[name]; err != nil {
			s.log.WithError(err).Warn("Ignoring a config change notice")
		}
	}
	return changes, nil
}
