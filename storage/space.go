package storage

import (
	"errors"
	"fmt"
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
	spare := free - min(maxReserveBytes, total/reserveShare) - bytes
	if total == 0 { // some network file systems do not say
		spare = maxAllowanceBytes
	}
	d.allowance.Store(min(spare, maxAllowanceBytes))
	if spare < 0 {
		return fmt.Errorf("log dir %s has only %d bytes left, and takes no records until space is freed: %w", d.path, free, syscall.ENOSPC)
	}
	return nil
}

func isOutOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// IsShortage reports an error that passes when something is freed, and says nothing of the disk's health.
func IsShortage(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || isOutOfFiles(err)
}
