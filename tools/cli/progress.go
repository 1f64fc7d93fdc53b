package cli

import (
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
)

// Unit is what a progress bar counts.
type Unit int

// Items are shown as they are, and Bytes in larger units with a rate.
const (
	Items Unit = iota
	Bytes
)

// UnknownTotal makes a progress bar count without an end.
const UnknownTotal = -1

// Progress is a bar on standard error. Unless that is a terminal, it does nothing.
// It is safe for concurrent use.
type Progress struct{ bar *progressbar.ProgressBar }

// NewProgress starts a bar, which the caller must close before it prints anything else.
func NewProgress(cmd *cobra.Command, what string, unit Unit, total int64) Progress {
	if errs, ok := cmd.ErrOrStderr().(*lockedWriter); ok && isTerminal(errs.to) && total != 0 {
		return drawProgress(errs, what, unit, total)
	}
	return Progress{}
}

func drawProgress(to io.Writer, what string, unit Unit, total int64) Progress {
	return Progress{progressbar.NewOptions64(total,
		progressbar.OptionSetWriter(to),
		progressbar.OptionSetDescription(what),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionShowBytes(unit == Bytes),
		progressbar.OptionShowTotalBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // else a goroutine turns it
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionClearOnFinish(),
	)}
}

// Add counts more work as done. A bar that cannot be drawn fails nothing, here and below.
func (p Progress) Add(amount int64) {
	if p.bar != nil {
		_ = p.bar.Add64(amount)
	}
}

// Set says how much is done in all.
func (p Progress) Set(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
	}
}

// Close wipes the bar. It may be called more than once.
func (p Progress) Close() {
	if p.bar != nil {
		_ = p.bar.Exit()
		_ = p.bar.Clear()
	}
}
