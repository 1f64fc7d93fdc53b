package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"gregor/protocol"
	"gregor/storage/vfs"
)

const (
	lockFile          = ".lock"
	cleanShutdownFile = ".kafka_cleanshutdown"

	// maxSyncsPerDir bounds the threads that wait for one disk.
	maxSyncsPerDir = 64
	// complaintInterval keeps a fault that every request meets from flooding the log.
	complaintInterval = 10 * time.Second
)

// logDir is one of log.dirs.
type logDir struct {
	manager  *Manager
	fs       vfs.FS
	path     string
	lock     io.Closer
	identity Identity
	// adopted says that the dir had no disk id until this start.
	adopted bool
	// stoppedAt is the time of the clean-shutdown marker when the dir was locked, or zero if there was none.
	stoppedAt time.Time
	// deleted names the directories that an earlier process did not finish removing.
	deleted []string

	syncSlots     chan struct{}
	failed        atomic.Pointer[protocol.Error]
	lastComplaint atomic.Int64
	allowance     atomic.Int64

	checkpointMu                                    sync.Mutex
	recoveryPoints, highWatermarks, starts, cleaned offsetCheckpoint
	// horizons holds times, not offsets.
	horizons offsetCheckpoint

	mu sync.Mutex
	// logs has every partition that has, or should have, a directory here. The value is nil until it is loaded.
	logs map[protocol.TopicPartition]*Log
	// losses saves recovering a log again only to find the same damage.
	losses   map[protocol.TopicPartition]*LossError
	removals map[*file]*time.Timer
}

// lockDir takes a log dir, creating it if need be, and reads what it holds. It changes nothing else.
func (m *Manager) lockDir(path string) (*logDir, error) {
	d := &logDir{
		manager: m, fs: m.options.FS, path: path,
		syncSlots:      make(chan struct{}, maxSyncsPerDir),
		recoveryPoints: offsetCheckpoint{path: filepath.Join(path, "recovery-point-offset-checkpoint"), of: func(v *view) int64 { return v.Synced }},
		highWatermarks: offsetCheckpoint{path: filepath.Join(path, "replication-offset-checkpoint"), of: func(v *view) int64 { return v.HighWatermark }},
		starts:         offsetCheckpoint{path: filepath.Join(path, "log-start-offset-checkpoint"), of: func(v *view) int64 { return v.Start }},
		cleaned:        offsetCheckpoint{path: filepath.Join(path, "cleaner-offset-checkpoint"), of: func(v *view) int64 { return v.Cleaned }},
		horizons:       offsetCheckpoint{path: filepath.Join(path, "delete-horizon-checkpoint"), of: (*view).savedRevisitMs},
		logs:           map[protocol.TopicPartition]*Log{},
		losses:         map[protocol.TopicPartition]*LossError{},
		removals:       map[*file]*time.Timer{},
	}
	err := vfs.MkdirAll(d.fs, path)
	if err == nil {
		d.lock, err = d.fs.Lock(filepath.Join(path, lockFile))
	}
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("log dir %s is %w: stop the broker that is using it, or change log.dirs", path, vfs.ErrLocked)
	}
	if err == nil {
		if err = d.survey(); err != nil {
			_ = d.lock.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use log dir %s: %w; mend that, or change log.dirs", path, err)
	}
	return d, nil
}

func (d *logDir) checkpoints() []*offsetCheckpoint {
	return []*offsetCheckpoint{&d.recoveryPoints, &d.highWatermarks, &d.starts, &d.horizons, &d.cleaned}
}

func (d *logDir) survey() error {
	infos, err := d.fs.ReadDir(d.path)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, info := range infos {
		if tp, ok := parseLogName(info.Name); ok && info.IsDir {
			d.logs[tp] = nil
		} else if info.IsDir && deletedLogName.MatchString(info.Name) {
			d.deleted = append(d.deleted, info.Name)
		} else if info.Name == cleanShutdownFile {
			d.stoppedAt = info.ModTime
		}
		present[info.Name] = info.Size > 0 // Kafka creates its checkpoints empty
	}
	for _, c := range d.checkpoints() {
		if whole, err := c.read(d.fs); err != nil {
			return err
		} else if !whole && present[filepath.Base(c.path)] {
			d.manager.options.Logger.Warnf("%s is not a whole checkpoint, and is taken as empty", c.path)
		}
	}
	d.identity, err = readIdentity(d.fs, d.path)
	return err
}

// parseLogName reads topic-N. Kafka's -delete, -future and -stray directories do not fit.
func parseLogName(name string) (protocol.TopicPartition, bool) {
	dash := strings.LastIndexByte(name, '-')
	partition, err := strconv.ParseUint(name[dash+1:], 10, 31)
	tp := protocol.TopicPartition{Topic: name[:max(dash, 0)], Partition: int32(partition)}
	return tp, dash > 0 && err == nil && tp.String() == name && !strings.ContainsAny(name, " \t\r\n/")
}

func (d *logDir) file(path string) *file {
	return &file{cache: &d.manager.files, path: path, onSyncFailure: d.fail}
}

func (d *logDir) loadedLogs() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	logs := make([]*Log, 0, len(d.logs))
	for _, l := range d.logs {
		if l != nil {
			logs = append(logs, l)
		}
	}
	return logs
}

// remove removes a file that may already be gone.
func (d *logDir) remove(path string) error {
	if err := d.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// removeLater gives fetches that hold a range of f time to send it.
func (d *logDir) removeLater(f *file, delayMs int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removals[f] = time.AfterFunc(time.Duration(min(delayMs, math.MaxInt32))*time.Millisecond, func() {
		d.manager.spawn(func() {
			d.mu.Lock()
			delete(d.removals, f)
			d.mu.Unlock()
			_ = d.report(d.remove(f.drop()))
		})
	})
}

// syncDir treats a failure as a file's sync does: only one that came before the sync began may be retried.
func (d *logDir) syncDir(path string) error {
	err := d.fs.SyncDir(path)
	if err != nil && !isOutOfFiles(err) {
		d.fail(err)
	}
	return err
}

// report turns an I/O error into the retriable one that clients get. Unless it is a shortage, the dir has failed.
func (d *logDir) report(err error) error {
	if err == nil || protocol.CodeOf(err) != protocol.UnknownServerError {
		return err
	}
	if IsShortage(err) {
		d.complain(d.manager.options.Logger, err)
	} else {
		d.fail(err)
	}
	return fmt.Errorf("%w: %w", protocol.KafkaStorageError, err)
}

func (d *logDir) complain(logger logrus.FieldLogger, err error) {
	now, last := time.Now().UnixNano(), d.lastComplaint.Load()
	if now-last > int64(complaintInterval) && d.lastComplaint.CompareAndSwap(last, now) {
		logger.WithError(err).Errorf("Storage error in log dir %s", d.path)
	}
}

// fail ends all writing to the dir, so that its next start is a recovery from the last good checkpoint.
func (d *logDir) fail(cause error) {
	failure := protocol.Errorf(protocol.KafkaStorageError, "log dir %s has failed: %v", d.path, cause)
	if d.failed.CompareAndSwap(nil, failure) {
		d.manager.options.OnFailure(failure)
	}
}

func (d *logDir) failure() error {
	if failure := d.failed.Load(); failure != nil {
		return failure
	}
	return nil
}
