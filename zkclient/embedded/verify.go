package embedded

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"os"
	"runtime/debug"

	"go.etcd.io/bbolt"
)

func damaged(cause error) error {
	return fmt.Errorf("the file is damaged (%w); restore it from a backup", cause)
}

// survivingDamage turns into an error the panic or memory fault with which
// bbolt meets a page that makes no sense or cannot be read.
func survivingDamage(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(fmt.Errorf("%v", cause))
		}
	}()
	return use()
}

// Offsets within each of the two meta pages that start a bbolt file.
const (
	metaStart     = 16
	metaPageCount = 56
	metaChecksum  = 72
	metaEnd       = 80
)

// checkMetaPages refuses what bbolt would silently accept: an empty file, which
// it formats; a short one; and one bad meta page, for which it falls back to
// the commit before. A meta page's fields lie within one sector, so a crash
// does not tear them.
func checkMetaPages(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for page := range int64(2) {
		var meta [metaEnd]byte
		if _, err := file.ReadAt(meta[:], page*pageBytes); err != nil {
			return fmt.Errorf("meta page %d: %w", page, err)
		}
		sum := fnv.New64a()
		_, _ = sum.Write(meta[metaStart:metaChecksum])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaChecksum:]) {
			return fmt.Errorf("meta page %d has a wrong checksum", page)
		}
		if size := binary.NativeEndian.Uint64(meta[metaPageCount:]) * pageBytes; size > uint64(info.Size()) {
			return fmt.Errorf("it has %d bytes of at least %d", info.Size(), size)
		}
	}
	return nil
}

// verify checks the format version and every record, and sets s.digest.
func (s *fileStore) verify(tx *bbolt.Tx) error {
	header := tx.Bucket(headerBucket)
	if header == nil || len(header.Get(formatKey)) != 8 {
		return damaged(errors.New("it has no format version"))
	}
	if version := binary.BigEndian.Uint64(header.Get(formatKey)); version != formatVersion {
		return fmt.Errorf("it has format version %d and this Gregor reads version %d; run the release that wrote it",
			version, formatVersion)
	}
	records := tx.Bucket(recordsBucket)
	if records == nil {
		return damaged(errors.New("it has no records"))
	}
	cursor := records.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		// The lookup tries the branch pages' keys, which a scan never reads.
		if !bytes.Equal(records.Get(key), value) {
			return damaged(errors.New("a record cannot be found by its key"))
		}
		s.digest += checksum(key, value)
	}
	if !bytes.Equal(header.Get(digestKey), binary.BigEndian.AppendUint64(nil, s.digest)) {
		return damaged(errors.New("its records do not match their checksum"))
	}
	// This finds a free list that would let a later commit overwrite records.
	var first error
	for err := range tx.Check() {
		first = cmp.Or(first, err)
	}
	if first != nil {
		return damaged(first)
	}
	return nil
}
