package protocol

import "golang.org/x/sys/unix"

// moreFollows holds a response's header back, to share a packet with the records after it.
const moreFollows = unix.MSG_MORE
