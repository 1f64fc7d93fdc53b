package storage

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"gregor/conf"
	"gregor/protocol"
	"gregor/storage/vfs"
)

// Options configure a Manager. Those with a stated default may be left zero.
type Options struct {
	Dirs   []string
	Logger logrus.FieldLogger
	// OnFailure hears, once for each dir, that nothing more can be written there. It must not block.
	OnFailure func(error)
	// WasDeleted reports whether a topic's deletion is on record. Without that, its logs are only ever set aside.
	WasDeleted func(protocol.TopicID) bool

	RetentionCheckInterval time.Duration
	CheckpointInterval     time.Duration
	ProducerIDExpiration   time.Duration
	Cleaner                conf.Cleaner
	// Limits bounds the producers that logs take on as leaders. Zero is no limit.
	Limits conf.Limits

	// FS defaults to the real file system.
	FS vfs.FS
	// RecoveryThreadsPerDir defaults to twice the processors, since recovery also waits for the disk.
	RecoveryThreadsPerDir int
	// MaxOpenFiles defaults to a quarter of the process's limit, leaving the rest to connections.
	MaxOpenFiles int
}

// idleFileInterval is how long a file stays open unused, at least; twice that at most.
const idleFileInterval = time.Minute

// Manager owns the log dirs and every log in them. Its life is Lock, Claim, Load, any number of Opens, and Close.
type Manager struct {
	options Options
	dirs    []*logDir
	// unusable says why each of the other dirs could not be taken.
	unusable []error
	files    fileCache
	// loaded says that Load removed the clean-shutdown markers and ran to its end.
	loaded bool

	// producers adds up those that the open logs remember. At most ownProducers of them were taken on by this broker since its start.
	producers, ownProducers atomic.Int64
	// refusals logs some of those that were turned away.
	refusals rate.Sometimes

	reserveMu sync.Mutex
	pacer     pacer

	stop       chan struct{}
	spawnMu    sync.RWMutex
	background sync.WaitGroup
}

// Lock takes the log dirs and finds out what they hold, without opening any log.
func Lock(options Options) (*Manager, error) {
	if options.FS == nil {
		options.FS = vfs.OS{}
	}
	options.RecoveryThreadsPerDir = cmp.Or(options.RecoveryThreadsPerDir, 2*runtime.GOMAXPROCS(0))
	if options.MaxOpenFiles == 0 {
		var limit unix.Rlimit
		if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
			return nil, err
		}
		options.MaxOpenFiles = int(min(limit.Cur/4, 1<<16))
	}
	m := &Manager{options: options, stop: make(chan struct{}), refusals: rate.Sometimes{Interval: complaintInterval}}
	m.files.fs, m.files.limit = options.FS, options.MaxOpenFiles
	if err := m.lockDirs(); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	for _, err := range m.unusable {
		options.Logger.WithError(err).Error("A log dir is offline, and so are its replicas")
	}
	// A log that was synced and has no directory is lost, not new.
	for _, d := range m.dirs {
		for tp := range d.recoveryPoints.offsets {
			if m.find(tp) == nil {
				d.logs[tp] = nil
			}
		}
	}
	return m, nil
}

// lockDirs goes on without a dir whose disk is failing, but only for a broker that has run before.
func (m *Manager) lockDirs() error {
	for _, path := range m.options.Dirs {
		d, err := m.lockDir(path)
		if _, ofTheDisk := errors.AsType[*fs.PathError](err); ofTheDisk {
			m.unusable = append(m.unusable, err)
			continue
		} else if err != nil {
			return err
		}
		err = m.checkDistinct(d)
		if m.dirs = append(m.dirs, d); err != nil {
			return err
		}
	}
	if len(m.unusable) > 0 && !slices.ContainsFunc(m.dirs, func(d *logDir) bool { return d.identity.BrokerID != NoBrokerID }) {
		return m.unusable[0]
	}
	return nil
}

// workingDirs returns the dirs that have not failed.
func (m *Manager) workingDirs() []*logDir {
	return slices.DeleteFunc(slices.Clone(m.dirs), func(d *logDir) bool { return d.failure() != nil })
}

// AllFailed reports whether no log dir is left to write to.
func (m *Manager) AllFailed() bool { return len(m.workingDirs()) == 0 }

func (m *Manager) checkDistinct(d *logDir) error {
	for tp := range d.logs {
		if other := m.find(tp); other != nil {
			return fmt.Errorf("partition %v is in both %s and %s: move the copy that is not wanted out of log.dirs", tp, other.path, d.path)
		}
	}
	return nil
}

// find returns the dir that holds a partition, or nil.
func (m *Manager) find(tp protocol.TopicPartition) *logDir {
	for _, d := range m.dirs {
		d.mu.Lock()
		_, ok := d.logs[tp]
		d.mu.Unlock()
		if ok {
			return d
		}
	}
	return nil
}

// Partitions returns every partition that has a log here.
func (m *Manager) Partitions() (partitions []protocol.TopicPartition) {
	for _, d := range m.dirs {
		partitions = append(partitions, d.partitions()...)
	}
	return partitions
}

func (d *logDir) partitions() []protocol.TopicPartition {
	d.mu.Lock()
	defer d.mu.Unlock()
	partitions := make([]protocol.TopicPartition, 0, len(d.logs))
	for tp := range d.logs {
		partitions = append(partitions, tp)
	}
	return partitions
}

// spawn runs task in a goroutine that Close waits for, unless Close has begun.
func (m *Manager) spawn(task func()) bool {
	m.spawnMu.RLock()
	defer m.spawnMu.RUnlock()
	if m.stopping() {
		return false
	}
	m.background.Go(task)
	return true
}

func (m *Manager) stopping() bool {
	select {
	case <-m.stop:
		return true
	default:
		return false
	}
}

// sleep reports false if Close began first.
func (m *Manager) sleep(d time.Duration) bool {
	select {
	case <-m.stop:
		return false
	case <-time.After(d):
		return true
	}
}

func (m *Manager) every(interval time.Duration, task func()) {
	m.spawn(func() {
		for m.sleep(interval) {
			task()
		}
	})
}

func (m *Manager) startChores() {
	m.every(idleFileInterval, m.files.closeIdle)
	m.startCleaners()
	for _, d := range m.workingDirs() {
		d.removeDeleted(d.deleted)
		m.every(m.options.CheckpointInterval, func() { _ = d.checkpoint() }) // reported there
		m.every(m.options.RetentionCheckInterval, func() { d.enforceRetention(time.Now()) })
	}
}

// Close syncs and closes every log, marks the dirs whose next start needs no recovery, and unlocks them.
func (m *Manager) Close() error {
	m.spawnMu.Lock()
	close(m.stop)
	m.spawnMu.Unlock()
	m.background.Wait()
	errs := make([]error, len(m.dirs))
	var dirs sync.WaitGroup
	for i, d := range m.dirs {
		dirs.Go(func() { errs[i] = errors.Join(d.close(m.loaded), d.lock.Close()) })
	}
	dirs.Wait()
	return errors.Join(errs...)
}

func (d *logDir) close(loaded bool) error {
	for f, timer := range d.removals {
		timer.Stop()
		_ = d.remove(f.drop()) // the next start removes what is left
	}
	logs := d.loadedLogs()
	var closing errgroup.Group
	closing.SetLimit(maxSyncsPerDir)
	for _, l := range logs {
		closing.Go(func() error { return d.report(l.close()) })
	}
	err := closing.Wait()
	if !loaded {
		return err
	}
	// A log that did not load still needs its recovery, and a clean stop must not clear one of doubt.
	if err := cmp.Or(err, d.checkpoint()); err != nil || len(logs) < len(d.logs) || slices.ContainsFunc(logs, (*Log).Doubted) {
		return err
	}
	if err := vfs.WriteFile(d.fs, filepath.Join(d.path, cleanShutdownFile), nil); err != nil {
		return err
	}
	return d.fs.SyncDir(d.path)
}

// Checkpoint makes every log's start offset durable.
func (m *Manager) Checkpoint() (err error) {
	for _, d := range m.workingDirs() {
		err = cmp.Or(err, d.checkpoint())
	}
	return err
}
