package embedded

import (
	"errors"
	"os"
	"syscall"
)

func fallocate(file *os.File, offset, length int64) error {
	for {
		if err := syscall.Fallocate(int(file.Fd()), 0, offset, length); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
	}
}
