package zkclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"
)

const (
	// maxAttempts stops a request that itself breaks the connection, as one over
	// a lowered jute.maxbuffer does, from being sent for ever.
	maxAttempts = 10

	// maxReadsInFlight is the depth to which reads of many znodes are pipelined.
	maxReadsInFlight = 128
)

// call runs one of the library's calls, which cannot be cancelled, and repeats
// it if the connection breaks. The library holds a call back while it reconnects.
func call[T any](ctx context.Context, s *Session, request func() (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	var none T
	replies := make(chan reply, 1)
	for range maxAttempts {
		if err := s.interrupted(ctx); err != nil {
			return none, err
		}
		go func() {
			value, err := request()
			replies <- reply{value, err}
		}()
		select {
		case r := <-replies:
			if errors.Is(r.err, zk.ErrSessionExpired) {
				s.end(ErrExpired)
			} else if !isConnectionLoss(r.err) {
				return r.value, r.err
			}
		case <-ctx.Done():
		case <-s.Done():
		}
	}
	if err := s.interrupted(ctx); err != nil {
		return none, err
	}
	return none, ErrConnectionLost
}

// interrupted returns the reason, if there is one, to stop waiting.
func (s *Session) interrupted(ctx context.Context) error {
	if err := s.Err(); err != nil {
		return err
	}
	return ctx.Err()
}

func isConnectionLoss(err error) bool {
	_, fromSocket := errors.AsType[net.Error](err)
	return fromSocket || isAny(err, zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrClosing, zk.ErrSessionMoved, io.ErrClosedPipe)
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func isAbsent(err error) bool { return errors.Is(err, ErrNotFound) }

// node is a znode as it was read.
type node struct {
	path string
	data []byte
	stat zk.Stat
}

// decode parses the node's JSON into target.
func (n node) decode(target any) error {
	if err := json.Unmarshal(n.data, target); err != nil {
		return &MalformedError{Path: n.path, Err: err}
	}
	return nil
}

func (n node) malformed(format string, args ...any) error {
	return &MalformedError{Path: n.path, Err: fmt.Errorf(format, args...)}
}

func (s *Session) readError(path string, err error) error {
	if err == nil {
		return nil
	}
	if isAny(err, zk.ErrNoNode, zk.ErrInvalidPath) {
		err = ErrNotFound
	}
	return fmt.Errorf("read %q: %w", path, s.explain(err))
}

// A reader reads znodes: a Session plainly, a Watcher leaving watches behind.
type reader interface {
	// get fails with ErrNotFound if the znode is absent.
	get(ctx context.Context, path string) (node, error)
	// children returns sorted names, and none if the znode is absent.
	children(ctx context.Context, path string) ([]string, error)
}

func (s *Session) get(ctx context.Context, path string) (node, error) {
	n, err := call(ctx, s, func() (node, error) {
		data, stat, err := s.conn.Get(s.chroot + path)
		if err != nil {
			return node{}, err
		}
		return node{path, data, *stat}, nil
	})
	return n, s.readError(path, err)
}

func (s *Session) children(ctx context.Context, path string) ([]string, error) {
	names, err := call(ctx, s, func() ([]string, error) {
		names, _, err := s.conn.Children(s.rooted(path))
		return names, err
	})
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	slices.Sort(names)
	return names, s.readError(path, err)
}

// subtrees returns the paths of these znodes and of all below them, parents first.
func (s *Session) subtrees(ctx context.Context, roots ...string) (paths []string, err error) {
	for level := roots; len(level) > 0; {
		listed, err := readEach(ctx, level, s.children)
		if err != nil {
			return nil, err
		}
		var below []string
		for _, path := range level {
			if err := listed.Unreadable[path]; err != nil {
				return nil, err
			}
			for _, child := range listed.Found[path] {
				below = append(below, path+"/"+child)
			}
		}
		paths, level = append(paths, level...), below
	}
	return paths, nil
}

// version returns a znode's version, or NoVersion if it is absent.
func (s *Session) version(ctx context.Context, path string) (int32, error) {
	n, err := s.get(ctx, path)
	if isAbsent(err) {
		return NoVersion, nil
	}
	return n.stat.Version, err
}

// catchUp makes later reads see every write that has completed anywhere; a
// server of an ensemble may otherwise answer from the past.
func (s *Session) catchUp(ctx context.Context) error {
	_, err := call(ctx, s, func() (string, error) { return s.conn.Sync("/") })
	return s.explain(err)
}

// Batch is the result of reading many znodes. An absent one is in neither map.
type Batch[K comparable, V any] struct {
	Found map[K]V
	// Unreadable holds those that are malformed or that an ACL hides.
	Unreadable map[K]error
}

// readEach pipelines one read for each key.
func readEach[K comparable, V any](ctx context.Context, keys []K, read func(context.Context, K) (V, error)) (Batch[K, V], error) {
	batch := Batch[K, V]{Found: make(map[K]V, len(keys)), Unreadable: map[K]error{}}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxReadsInFlight)
	for _, key := range keys {
		group.Go(func() error {
			value, err := read(ctx, key)
			_, malformed := errors.AsType[*MalformedError](err)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				batch.Found[key] = value
			case malformed || errors.Is(err, zk.ErrNoAuth):
				batch.Unreadable[key] = err
			case !isAbsent(err):
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Batch[K, V]{}, err
	}
	return batch, nil
}
