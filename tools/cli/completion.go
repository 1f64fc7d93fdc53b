package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// CompletionCommand returns the completion command. It differs from cobra's own in covering the scripts too.
func CompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell's completion for gregor and the scripts in bin/",
		Long: "Put one of these in the shell's start-up file:\n\n" +
			"  source <(gregor completion bash)     # after bash-completion\n" +
			"  source <(gregor completion zsh)      # after compinit\n" +
			"  gregor completion fish | source",
		Args:      MaxArgs(1),
		ValidArgs: []string{"bash", "zsh", "fish"},
		RunE: func(cmd *cobra.Command, args []string) error {
			script, err := completion(cmd.Root(), strings.Join(args, ""), scriptNames())
			return cmp.Or(err, Print(cmd, script))
		},
	}
}

// plainName needs no quotes in any shell.
var plainName = regexp.MustCompile(`^[\w-]+\.sh$`)

// scriptNames returns none where the binary has been installed alone.
func scriptNames() (names []string) {
	home, err := Home()
	if err != nil {
		return nil
	}
	files, _ := fs.Glob(os.DirFS(filepath.Join(home, "bin")), "*.sh")
	for _, name := range files {
		if plainName.MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// completion repeats, for each script, the lines that bind cobra's functions to the binary's name.
// Those functions ask whichever program is being completed.
func completion(root *cobra.Command, shell string, scripts []string) (string, error) {
	var text strings.Builder
	var err error
	var binding string
	switch shell {
	case "bash":
		err, binding = root.GenBashCompletionV2(&text, true), "complete -o default -F __start_gregor %s\n"
	case "zsh":
		err, binding = root.GenZshCompletion(&text), "compdef _gregor %s\n"
	case "fish":
		err = root.GenFishCompletion(&text, true)
		for line := range strings.Lines(text.String()) {
			if strings.HasPrefix(line, "complete ") {
				binding += strings.Replace(line, "-c gregor", "-c %[1]s", 1)
			}
		}
	default:
		return "", errors.New("name the shell: bash, zsh or fish")
	}
	for _, script := range scripts {
		fmt.Fprintf(&text, binding, script)
	}
	return text.String(), err
}
