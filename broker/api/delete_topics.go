package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"gregor/controller/admin"
	"gregor/protocol"
	"gregor/zkclient"
)

// DeleteTopics is served by every broker, where Kafka sends the client to the
// controller. It does not wait for brokers that are down, and refuses internal topics.

// doomedTopic is one topic of a DeleteTopics request.
type doomedTopic struct {
	name string
	id   protocol.TopicID
	err  error
}

func (s *session) deleteTopics(request *kmsg.DeleteTopicsRequest, response *kmsg.DeleteTopicsResponse) {
	ctx, cancel := context.WithTimeout(s.ctx, millis(request.TimeoutMillis))
	defer cancel()
	topics := s.doomedTopics(request)
	marks := map[string]error{}
	unreached := s.withZooKeeper(max(zooKeeperPatience, millis(request.TimeoutMillis)), func(ctx context.Context, zk *zkclient.Session) error {
		var names []string
		for _, topic := range topics {
			if topic.err == nil {
				names = append(names, topic.name)
			}
		}
		marks = admin.MarkAllForDeletion(ctx, zk, names)
		return nil
	})
	for _, topic := range topics {
		err := cmp.Or(topic.err, unreached, marks[topic.name])
		if err == nil {
			err = s.awaitDeletion(ctx, topic)
		}
		answer := kmsg.DeleteTopicsResponseTopic{TopicID: topic.id, ErrorCode: int16(protocol.CodeOf(err)), ErrorMessage: protocol.MessageOf(err)}
		if topic.name != "" || topic.id.IsZero() {
			answer.Topic = &topic.name
		}
		response.Topics = append(response.Topics, answer)
	}
}

// doomedTopics gives each topic of the request, once, its name and id as far as they are known.
func (s *session) doomedTopics(request *kmsg.DeleteTopicsRequest) (topics []doomedTopic) {
	wanted := request.Topics
	for _, name := range request.TopicNames {
		wanted = append(wanted, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	names := map[protocol.TopicID]string{}
	if slices.ContainsFunc(wanted, func(t kmsg.DeleteTopicsRequestTopic) bool { return t.Topic == nil }) {
		for _, known := range s.Metadata.Topics() {
			names[known.ID] = known.Name
		}
	}
	seen := map[doomedTopic]bool{}
	for _, w := range wanted {
		topic := doomedTopic{name: names[w.TopicID], id: w.TopicID}
		if w.Topic != nil {
			topic.name = *w.Topic
			if known := s.Metadata.Topic(topic.name); known != nil && topic.id.IsZero() {
				topic.id = known.ID
			}
		}
		if seen[topic] {
			continue
		}
		seen[topic] = true
		switch {
		case !s.Settings.DeleteTopics && request.Version < 3: // older than the code for it
			topic.err = protocol.InvalidRequest
		case !s.Settings.DeleteTopics:
			topic.err = protocol.Errorf(protocol.TopicDeletionDisabled, "topics cannot be deleted, because delete.topic.enable is false")
		case w.Topic != nil && !protocol.TopicID(w.TopicID).IsZero():
			topic.err = protocol.Errorf(protocol.InvalidRequest, "give either a topic's name or its id")
		case w.Topic == nil && topic.name == "":
			topic.err = protocol.Errorf(protocol.UnknownTopicID, "no topic has the id %v", topic.id)
		default:
			topic.err = s.checkTopic(topic.name)
		}
		if topic.name != "" && !s.shows(kmsg.ACLResourceTypeTopic, topic.name) {
			// The answer tells neither its id from its name, nor its name from its id.
			if topic.name, topic.id = orEmpty(w.Topic), w.TopicID; w.Topic == nil {
				topic.err = cmp.Or[error](topic.err, protocol.TopicAuthorizationFailed)
			}
		}
		topics = append(topics, topic)
	}
	return topics
}

// awaitDeletion waits until this broker no longer knows the topic. Its name is free by then.
func (s *session) awaitDeletion(ctx context.Context, topic doomedTopic) error {
	var err error
	if topic.id.IsZero() { // it is too new for this broker to have heard of it
		var zk *zkclient.Session
		if zk, err = s.ZooKeeper(ctx); err == nil {
			err = zk.AwaitDeletion(ctx, topic.name)
		}
	} else {
		err = s.Metadata.Await(ctx, func() bool {
			known := s.Metadata.Topic(topic.name)
			return known == nil || known.ID != topic.id
		})
	}
	if err != nil {
		return protocol.Errorf(protocol.RequestTimedOut, "topic %q is marked for deletion, but the controller has not deleted it yet", topic.name)
	}
	return nil
}
