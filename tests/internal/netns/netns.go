// Package netns runs commands on a network of their own. It needs Linux.
package netns

import (
	"context"
	"os"
	"os/exec"
)

// Command returns a command that runs in new namespaces, with no way out to the machine's
// network. Whatever it starts ends with it. The shell is there to reap daemons.
func Command(ctx context.Context, args ...string) *exec.Cmd {
	flags := []string{"--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if os.Geteuid() != 0 {
		flags = append(flags, "--map-root-user")
	}
	cmd := exec.CommandContext(ctx, "unshare", append(append(flags, "sh", "-c", `"$@"; exit`, "sh"), args...)...)
	cmd.Env = append(cmd.Environ(), "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	return cmd
}
