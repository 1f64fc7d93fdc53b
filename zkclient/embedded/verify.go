package embedded

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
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

// openVerified hands the locked file to bbolt and makes sure that it is whole.
func (s *fileStore) openVerified() error {
	if err := checkPages(s.file); err != nil {
		return damaged(err)
	}
	if err := s.openBolt(); err != nil {
		return err
	}
	return s.db.View(s.verify)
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
	return nil
}
