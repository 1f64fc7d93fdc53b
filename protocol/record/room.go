package record

import (
	"errors"
	"fmt"
	"runtime"

	"gregor/conf"
)

// All decompression in a process happens in a fixed number of rooms, which bounds its memory however many ask.
//
// An entry starts in the smallest size of room and moves up as it outgrows each. It never waits while it holds
// one, so those who queue for a large room, as bombs do, leave the small ones to ordinary batches.

// roomSlack lets a decoder finish the block with which it passes a limit.
const roomSlack = zstdMaxBlockBytes + 4<<10

// floor is the rooms of one size.
type floor struct {
	size  int
	taken chan struct{}
	// idle has the memory of rooms that nobody is in.
	idle interface {
		get(size int) *space
		put(*space)
	}
}

var floors = func() []floor {
	cores := min(max(runtime.GOMAXPROCS(0), 2), 16)
	return []floor{
		{1 << 20, make(chan struct{}, 2*cores), new(heapSpaces)},
		{8 << 20, make(chan struct{}, cores), new(heapSpaces)},
		{32 << 20, make(chan struct{}, (cores+3)/4), new(mappedSpaces)},
		{conf.MaxDecompressedBatchBytes, make(chan struct{}, 1), new(mappedSpaces)},
	}
}()

func (f *floor) get() *space { return f.idle.get(f.size + roomSlack) }

// errCrowded says that decompression must start again, after a wait for the room that is wanted.
var errCrowded = errors.New("no larger room is free")

// room is where one entry at a time is decompressed. Nothing in it may be used once it has been left.
type room struct {
	// limit is the most that an entry may decompress to.
	limit int
	bytes []byte

	floor, wanted *floor
	main, second  *space
}

// roomForStored returns a room for whatever any release has admitted.
func roomForStored() room { return room{limit: conf.MaxDecompressedBatchBytes} }

// enter gives up the present room, and waits for an empty one on that floor.
func (r *room) enter(f *floor) {
	r.leave()
	f.taken <- struct{}{}
	r.floor, r.main = f, f.get()
	r.bytes = r.main.whole[:0]
}

// occupy takes a room unless one is held. Compressors need it too, since each has megabytes of state.
func (r *room) occupy() {
	if r.floor == nil {
		r.enter(&floors[0])
	}
}

func (r *room) leave() {
	if r.floor != nil {
		if r.second != nil {
			r.floor.idle.put(r.second)
		}
		r.floor.idle.put(r.main)
		<-r.floor.taken
	}
	*r = room{limit: r.limit}
}

// spare returns an empty buffer as large as the room, for what is made of its content.
func (r *room) spare() []byte {
	if r.occupy(); r.second == nil {
		r.second = r.floor.get()
	}
	return r.second.whole[:0]
}

// reserve sees to it that the content can grow to size.
func (r *room) reserve(size int) error {
	if size > r.limit {
		return r.tooLarge()
	}
	if size <= r.floor.size {
		return nil
	}
	f := &floors[0]
	for i := 1; f.size < size; i++ {
		f = &floors[i]
	}
	select {
	case f.taken <- struct{}{}:
	default:
		r.wanted = f
		return errCrowded
	}
	larger := f.get()
	content := larger.whole[:copy(larger.whole, r.bytes)]
	r.leave()
	r.floor, r.main, r.bytes = f, larger, content
	return nil
}

// work returns the most that a decompression with this outcome has produced. One that fails may leave nothing to show.
func (r *room) work(outcome error) int {
	if outcome != nil && r.floor != nil {
		return min(r.floor.size, r.limit)
	}
	return len(r.bytes)
}

func (r *room) tooLarge() error {
	return fmt.Errorf("%w: over the limit of %d bytes when decompressed", ErrTooLarge, r.limit)
}
