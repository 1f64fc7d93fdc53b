package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// remedies follow the errors for which a broker sends no words of its own.
var remedies = map[*kerr.Error]string{
	kerr.UnknownTopicOrPartition:      "create it with kafka-topics.sh --create",
	kerr.InvalidTopicException:        "use up to 249 letters, digits, '.', '_' and '-', and no internal topic",
	kerr.InvalidReplicationFactor:     "start more brokers or lower the replication factor",
	kerr.LeaderNotAvailable:           "start the brokers that hold the partition",
	kerr.NotEnoughReplicas:            "start the missing replicas or lower min.insync.replicas",
	kerr.NotEnoughReplicasAfterAppend: "start the missing replicas or lower min.insync.replicas",
	kerr.MessageTooLarge:              "raise the topic's max.message.bytes",
	kerr.RecordListTooLarge:           "raise the topic's segment.bytes",
	kerr.InvalidRecord:                "a compacted topic needs keys (--property parse.key=true), else see the broker's log",
	kerr.TopicDeletionDisabled:        "start the brokers with delete.topic.enable=true",
	kerr.SaslAuthenticationFailed:     "correct the user name and password",
}

// guarded is what each failure of authorization was about.
var guarded = map[*kerr.Error]string{
	kerr.TopicAuthorizationFailed:           "topic",
	kerr.GroupAuthorizationFailed:           "group",
	kerr.ClusterAuthorizationFailed:         "cluster",
	kerr.TransactionalIDAuthorizationFailed: "transactional id",
}

// refusal is an error code with the broker's own explanation.
type refusal struct {
	code    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.code }

// Refusal returns the error that a response's code and message stand for, or
// nil. It wraps the code's error from package kerr.
func Refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err == nil || message == nil || *message == "" || *message == kerr.TypedErrorForCode(code).Message {
		return err
	}
	return refusal{err, *message}
}

// Explain rewords an error from the client as a cause and a remedy.
func Explain(err error) error {
	if _, explained := errors.AsType[refusal](err); explained || err == nil {
		return err
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		if resource, denied := guarded[code]; denied {
			return refusal{code, fmt.Sprintf("not authorized (%s); ask for an ACL on the %s", code.Message, resource)}
		}
		remedy, known := remedies[code]
		if !known {
			remedy = "see the broker's log"
		}
		return refusal{code, fmt.Sprintf("%s (%s); %s", strings.TrimSuffix(code.Description, "."), code.Message, remedy)}
	}
	const checkBrokers = "check that the brokers are running and reachable"
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kgo.ErrRecordTimeout) {
		return refusal{err, "the cluster did not answer in time; " + checkBrokers}
	}
	if IsNetworkError(err) || errors.Is(err, kgo.ErrRecordRetries) {
		return fmt.Errorf("%w; %s", err, checkBrokers)
	}
	return err
}

// IsNetworkError reports whether a connection could not be made or was lost.
func IsNetworkError(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || kgo.IsRetryableBrokerErr(err) || errors.Is(err, io.EOF)
}

// networkCause says in a few words, and without the address, why a connection failed.
func networkCause(err error) string {
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return dns.Err
	}
	switch errno, isErrno := errors.AsType[syscall.Errno](err); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET):
		return "it closed the connection"
	case isErrno:
		return errno.Error()
	case os.IsTimeout(err):
		return "no answer in time"
	}
	return err.Error()
}
