package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sirupsen/logrus"
	"go.etcd.io/bbolt"
)

const (
	// formatVersion covers the buckets below and the encoding of records.
	formatVersion = 1
	pageBytes     = 4096
	// reserveBytes is the least free space that the file holds in reserve.
	reserveBytes = 4 << 20
	// draftSuffix marks a store that is still being created.
	draftSuffix = ".new"
)

var (
	recordsBucket = []byte("records")
	headerBucket  = []byte("header")
	formatKey     = []byte("format")
	// digestKey holds the sum of all records' checksums. bbolt checks no data,
	// and a sum also shows a record that is missing or stale.
	digestKey = []byte("digest")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// ErrLocked says that a server is running on the store.
	ErrLocked = errors.New("another process is using it; stop that one, or choose another directory")
)

// fileStore is a Store in one bbolt file, which it keeps locked.
type fileStore struct {
	path   string
	log    logrus.FieldLogger
	file   *os.File
	db     *bbolt.DB
	digest uint64
	// diskFull is set while the reserve cannot be topped up, to warn only once.
	diskFull bool
}

func openFileStore(path string, log logrus.FieldLogger) (*fileStore, error) {
	s := &fileStore{path: path, log: log}
	var err error
	if _, err = os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		err = s.create()
	} else {
		err = s.open()
	}
	if err != nil {
		_ = s.Close()
		return nil, s.wrap(err)
	}
	return s, nil
}

func (s *fileStore) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ZooKeeper store %q: %w", s.path, err)
}

func (s *fileStore) open() error {
	if err := s.lock(s.path, 0); err != nil {
		return err
	}
	if err := survivingDamage(s.openVerified); err != nil {
		return err
	}
	// A copy, or a restored backup, may have lost the mode.
	if info, err := s.file.Stat(); err != nil || info.Mode().Perm()&^ownerOnly != 0 {
		if err := s.file.Chmod(ownerOnly); err != nil {
			return err
		}
	}
	// A process that was killed may have left its last commit, or the file's
	// name, only in the page cache, and clients are about to read it.
	return errors.Join(s.file.Sync(), syncDir(filepath.Dir(s.path)))
}

// create builds the store under another name. A crash then leaves either no
// store or a whole one, so an empty or partial file can only mean damage.
func (s *fileStore) create() error {
	dir, draft := filepath.Dir(s.path), s.path+draftSuffix
	if err := makeDir(dir); err != nil {
		return err
	}
	if err := s.lock(draft, os.O_CREATE); err != nil {
		return err
	}
	if _, err := os.Lstat(s.path); err == nil {
		return ErrLocked // Another process has just created it.
	}
	if err := s.file.Truncate(0); err != nil {
		return err
	}
	if err := s.openBolt(); err != nil {
		return err
	}
	s.db.NoSync = true // A draft needs one sync, not a commit's two.
	err := s.db.Update(s.format)
	s.db.NoSync = false
	if err != nil {
		return err
	}
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(draft, s.path); err != nil {
		return err
	}
	return syncDir(dir)
}

func (s *fileStore) lock(path string, flag int) error {
	// Only the owner may read it: it holds credentials and session passwords.
	fd, err := syscall.Open(path, os.O_RDWR|syscall.O_CLOEXEC|flag, ownerOnly)
	if err != nil {
		return os.NewSyscallError("open", err)
	}
	s.file = os.NewFile(uintptr(fd), s.path) // Later errors must not name the draft.
	err = syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrLocked
	}
	return err
}

func (s *fileStore) openBolt() (err error) {
	s.db, err = bbolt.Open(s.path, 0, &bbolt.Options{
		OpenFile:     func(string, int, os.FileMode) (*os.File, error) { return s.file, nil },
		PageSize:     pageBytes,
		FreelistType: bbolt.FreelistMapType,
		NoStatistics: true,
		// bbolt would grow the file by leaving a hole, which reserves nothing.
		NoGrowSync: true,
	})
	if err != nil {
		s.file = nil // bbolt has closed it.
	}
	return err
}

func (s *fileStore) format(tx *bbolt.Tx) error {
	s.reserve(tx.Size())
	if _, err := tx.CreateBucket(recordsBucket); err != nil {
		return err
	}
	header, err := tx.CreateBucket(headerBucket)
	if err != nil {
		return err
	}
	return errors.Join(putNumber(header, formatKey, formatVersion), putNumber(header, digestKey, 0))
}

// Load implements Store.
func (s *fileStore) Load(restore func(Record) error) error {
	return s.wrap(s.db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket(recordsBucket).ForEach(func(key, value []byte) error {
			return restore(Record{string(key), value})
		})
	}))
}

// Commit implements Store.
func (s *fileStore) Commit(records []Record) error {
	return s.wrap(survivingDamage(func() error {
		return s.db.Update(func(tx *bbolt.Tx) error { return s.put(tx, records) })
	}))
}

func (s *fileStore) put(tx *bbolt.Tx, records []Record) error {
	bucket := tx.Bucket(recordsBucket)
	used := tx.Size()
	for _, r := range records {
		key := []byte(r.Key)
		s.digest += checksum(key, r.Value) - checksum(key, bucket.Get(key))
		used += int64(len(key) + len(r.Value))
		var err error
		if r.Value == nil {
			err = bucket.Delete(key)
		} else {
			err = bucket.Put(key, r.Value)
		}
		if err != nil {
			return err
		}
	}
	s.reserve(used)
	return putNumber(tx.Bucket(headerBucket), digestKey, s.digest)
}

// reserve keeps enough of the disk allocated to rewrite every used page, as
// bbolt does with those it changes, and to grow by reserveBytes. Failing to is
// no reason to stop: what was reserved earlier is for just this case.
func (s *fileStore) reserve(used int64) {
	needed := 2*used + reserveBytes
	info, err := s.file.Stat()
	if err == nil && info.Size() < needed {
		err = extend(s.file, info.Size(), needed+reserveBytes)
	}
	if err != nil && !s.diskFull {
		s.log.WithError(err).WithField("file", s.path).
			Warn("The embedded ZooKeeper cannot reserve more disk space, and will stop if its reserve runs out")
	}
	s.diskFull = err != nil
}

// Close implements Store.
func (s *fileStore) Close() error {
	if s.db != nil {
		return s.wrap(s.db.Close())
	}
	if s.file == nil {
		return nil
	}
	// Closing alone leaves the lock with any child that is between fork and exec.
	_ = syscall.Flock(int(s.file.Fd()), syscall.LOCK_UN)
	return s.wrap(s.file.Close())
}

// checksum is a record's share of the digest; an absent record has none.
func checksum(key, value []byte) uint64 {
	if value == nil {
		return 0
	}
	return uint64(crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value))
}

func putNumber(bucket *bbolt.Bucket, key []byte, n uint64) error {
	return bucket.Put(key, binary.BigEndian.AppendUint64(nil, n))
}
