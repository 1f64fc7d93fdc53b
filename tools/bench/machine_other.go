//go:build !linux

package main

import (
	"errors"
	"syscall"
	"time"
)

var errNeedsLinux = errors.New("the benchmark runs only on Linux, where it can read the CPU time of another process precisely")

func inspectMachine() (machine, error)                { return machine{}, errNeedsLinux }
func processCPU(int) (time.Duration, error)           { return 0, errNeedsLinux }
func threadCPU(int, ...string) (time.Duration, error) { return 0, errNeedsLinux }
func childAttributes() *syscall.SysProcAttr           { return nil }
