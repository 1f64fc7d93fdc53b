package controller

import "sync"

// inbox gathers the brokers' replies for the runner, without ever holding up an
// outbox. Replies that arrive together count in the same elections.
type inbox struct {
	posted chan struct{}
	// outranked says that a broker knows a later controller epoch.
	outranked chan struct{}

	mu      sync.Mutex
	replies []reply
	handled chan struct{} // nil when nothing has been posted
}

func newInbox() *inbox {
	return &inbox{posted: make(chan struct{}, 1), outranked: make(chan struct{}, 1)}
}

func (in *inbox) postOutranked() {
	select {
	case in.outranked <- struct{}{}:
	default:
	}
}

// post returns a channel that is closed once the machine has acted on the replies.
func (in *inbox) post(replies []reply) <-chan struct{} {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.handled == nil {
		in.handled = make(chan struct{})
		in.posted <- struct{}{}
	}
	in.replies = append(in.replies, replies...)
	return in.handled
}

// take follows a receive from posted. The caller closes handled.
func (in *inbox) take() (replies []reply, handled chan struct{}) {
	in.mu.Lock()
	defer in.mu.Unlock()
	replies, handled = in.replies, in.handled
	in.replies, in.handled = nil, nil
	return replies, handled
}
