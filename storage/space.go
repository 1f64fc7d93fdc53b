package storage

import (
	"errors"
	"fmt"
	"math"
	"syscall"
)

const (
	// Records may not take the last of a disk: checkpoints, indexes, rolling and recovery need some.
	maxReserveBytes = 128 << 20
	reserveShare    = 20
	// maxAllowanceBytes is how much is written between looks at the free space.
	maxAllowanceBytes = 16 << 20
)

// claimSpace refuses records that would eat into the reserve.
func (d *logDir) claimSpace(bytes int64) error {
	if d.allowance.Add(-bytes) >= 0 {
		return nil
	}
	free, total, err := d.fs.Space(d.path)
	if err != nil {
		return err
	}
	spare := free - reserveOf(total) - bytes
	if total == 0 { // some network file systems do not say
		spare = maxAllowanceBytes
	}
	d.allowance.Store(min(spare, maxAllowanceBytes))
	if spare < 0 {
		return fmt.Errorf("log dir %s has only %d bytes left, and takes no records until space is freed: %w", d.path, free, syscall.ENOSPC)
	}
	return nil
}

func reserveOf(totalBytes int64) int64 { return min(maxReserveBytes, totalBytes/reserveShare) }

// roomForCleaning returns how large a cleaned segment may grow. It leaves producers some of
// their room. Once they have none it takes up to half of the reserve, as that is how space is won back.
func (d *logDir) roomForCleaning() (int64, error) {
	free, total, err := d.fs.Space(d.path)
	if err != nil || total == 0 {
		return math.MaxInt64, err
	}
	if spare := free - reserveOf(total); spare > 0 && d.allowance.Load() >= 0 {
		return spare / 4 * 3, nil
	}
	return max(0, free-reserveOf(total)/2), nil
}

func isOutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// IsShortage reports an error that passes when something is freed, and says nothing of the disk's health.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || isOutOfFiles(err)
}
