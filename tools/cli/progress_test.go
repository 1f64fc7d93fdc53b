package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestProgressIsDrawnAndThenWiped(t *testing.T) {
	var screen strings.Builder
	progress := drawProgress(&screen, "Moving", Items, 4)
	progress.Add(1)
	progress.Close()
	drawn := screen.String()
	if !strings.Contains(drawn, "Moving") || !strings.Contains(drawn, "/4") {
		t.Errorf("the bar is %q", drawn)
	}
	if lines := strings.Split(strings.TrimSuffix(drawn, "\r"), "\r"); strings.TrimSpace(lines[len(lines)-1]) != "" {
		t.Errorf("the bar stays on the screen: %q", drawn)
	}
}

func TestProgressKeepsOutOfFilesAndPipes(t *testing.T) {
	var errs strings.Builder
	cmd := &cobra.Command{Use: "work", Run: func(cmd *cobra.Command, _ []string) {
		progress := NewProgress(cmd, "Moving", Bytes, 4)
		defer progress.Close()
		progress.Set(2)
	}}
	if code := Run(t.Context(), []string{"work"}, Streams{Out: &errs, Err: &errs}, cmd); code != 0 || errs.Len() > 0 {
		t.Errorf("exit code %d, output %q", code, errs.String())
	}
}
