package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"slices"
)

// The layout of a bbolt file, as offsets within a page or an element.
const (
	pageID       = 0
	pageKind     = 8
	pageCount    = 10
	pageOverflow = 12
	pageBody     = 16

	metaRoot     = 32
	metaFreeList = 48
	metaPages    = 56
	metaTxn      = 64
	metaChecksum = 72

	elementBytes  = 16
	branchOffset  = 0
	branchKeySize = 4
	branchChild   = 8
	leafFlags     = 0
	leafOffset    = 4
	leafKeySize   = 8
	leafValueSize = 12
	bucketBody    = 16

	kindBranch   = 0x01
	kindLeaf     = 0x02
	kindFreeList = 0x10
	flagBucket   = 0x01
	// countFollows in pageCount says that a long free list starts with its length.
	countFollows = 0xffff
)

var native = binary.NativeEndian

// pageCheck accounts for every page of a file exactly once.
type pageCheck struct {
	file    *os.File
	claimed []bool
}

// checkPages must pass before bbolt sees a file, because bbolt trusts it. It
// formats an empty one, falls back to the commit before when a meta page is
// bad, overwrites records that a wrong free list names, and exhausts memory on
// a wrong page number, even in its own Check. This panics if an offset leaves
// its page; survivingDamage makes that the error.
func checkPages(file *os.File) error {
	meta, err := latestMeta(file)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	pages := native.Uint64(meta[metaPages:])
	if pages > uint64(info.Size())/pageBytes {
		return fmt.Errorf("it has %d bytes, too few for its %d pages", info.Size(), pages)
	}
	c := pageCheck{file, make([]bool, pages)}
	if err := errors.Join(c.claim(0), c.claim(1)); err != nil {
		return err
	}
	if err := c.tree(native.Uint64(meta[metaRoot:])); err != nil {
		return err
	}
	if err := c.freeList(native.Uint64(meta[metaFreeList:])); err != nil {
		return err
	}
	if id := slices.Index(c.claimed, false); id >= 0 {
		return fmt.Errorf("page %d is neither used nor free", id)
	}
	return nil
}

// latestMeta insists on both meta pages. Their fields lie within one sector,
// so a crash does not tear them.
func latestMeta(file *os.File) ([]byte, error) {
	var latest []byte
	for id := range int64(2) {
		meta := make([]byte, pageBytes)
		if _, err := file.ReadAt(meta, id*pageBytes); err != nil {
			return nil, fmt.Errorf("meta page %d: %w", id, err)
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[pageBody:metaChecksum])
		if sum.Sum64() != native.Uint64(meta[metaChecksum:]) {
			return nil, fmt.Errorf("meta page %d has a wrong checksum", id)
		}
		if latest == nil || native.Uint64(meta[metaTxn:]) > native.Uint64(latest[metaTxn:]) {
			latest = meta
		}
	}
	return latest, nil
}

func (c pageCheck) claim(id uint64) error {
	if id >= uint64(len(c.claimed)) || c.claimed[id] {
		return fmt.Errorf("page %d is named twice or does not exist", id)
	}
	c.claimed[id] = true
	return nil
}

// read claims and returns a page with those that it overflows into.
func (c pageCheck) read(id uint64, kinds ...uint16) ([]byte, error) {
	if err := c.claim(id); err != nil {
		return nil, err
	}
	header := make([]byte, pageBody)
	if _, err := c.file.ReadAt(header, int64(id)*pageBytes); err != nil {
		return nil, err
	}
	if native.Uint64(header[pageID:]) != id || !slices.Contains(kinds, native.Uint16(header[pageKind:])) {
		return nil, fmt.Errorf("page %d has a wrong header", id)
	}
	overflow := uint64(native.Uint32(header[pageOverflow:]))
	for i := range overflow {
		if err := c.claim(id + 1 + i); err != nil {
			return nil, err
		}
	}
	page := make([]byte, (1+overflow)*pageBytes)
	_, err := c.file.ReadAt(page, int64(id)*pageBytes)
	return page, err
}

func (c pageCheck) tree(id uint64) error {
	page, err := c.read(id, kindBranch, kindLeaf)
	if err != nil {
		return err
	}
	return c.elements(page)
}

func (c pageCheck) elements(page []byte) error {
	visit := c.leafElement
	if native.Uint16(page[pageKind:]) == kindBranch {
		visit = c.branchElement
	}
	for i := range int(native.Uint16(page[pageCount:])) {
		if err := visit(page[pageBody+i*elementBytes:]); err != nil {
			return err
		}
	}
	return nil
}

// skip moves on from the start of an element by the lengths in its fields.
func skip(element []byte, fields ...int) []byte {
	rest := element
	for _, field := range fields {
		rest = rest[native.Uint32(element[field:]):]
	}
	return rest
}

func (c pageCheck) branchElement(element []byte) error {
	skip(element, branchOffset, branchKeySize) // The key must lie within the page.
	return c.tree(native.Uint64(element[branchChild:]))
}

func (c pageCheck) leafElement(element []byte) error {
	size := native.Uint32(element[leafValueSize:])
	value := skip(element, leafOffset, leafKeySize)[:size:size]
	if native.Uint32(element[leafFlags:])&flagBucket == 0 {
		return nil
	}
	if root := native.Uint64(value); root != 0 {
		return c.tree(root)
	}
	// A small bucket has no root page, but one leaf inline.
	inline := value[bucketBody:]
	if native.Uint16(inline[pageKind:]) != kindLeaf {
		return errors.New("an inline bucket has a wrong header")
	}
	return c.elements(inline)
}

func (c pageCheck) freeList(id uint64) error {
	page, err := c.read(id, kindFreeList)
	if err != nil {
		return err
	}
	count, ids := uint64(native.Uint16(page[pageCount:])), page[pageBody:]
	if count == countFollows {
		count, ids = native.Uint64(ids), ids[8:]
	}
	for i := range count {
		if err := c.claim(native.Uint64(ids[8*i:])); err != nil {
			return err
		}
	}
	return nil
}
