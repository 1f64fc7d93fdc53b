// Package zkshell is zookeeper-shell.sh: it reads and changes znodes with the commands of ZooKeeper's own shell.
package zkshell

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"gregor/tools/cli"
	"gregor/tools/client"
	"gregor/zkclient"
)

// banner is what ZooKeeper's shell prints first. Scripts cut it off by counting its lines.
const banner = "Connecting to %s\n\nWATCHER::\n\nWatchedEvent state:SyncConnected type:None path:null\n"

// Command returns the zookeeper-shell command.
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "zookeeper-shell [--json] HOST:PORT[/CHROOT] [COMMAND]",
		Short: "Read and change znodes",
		Long:  "Runs COMMAND, or else a command from each line of standard input:\n\n" + help(),
		// What follows the address has flags of its own.
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE:                  run,
	}
	cmd.Flags().Bool("json", false, "print each answer as a line of JSON, and no banner")
	return cmd
}

func run(cmd *cobra.Command, args []string) error {
	s := &shell{cmd: cmd}
	// Flags come on either side of the address.
	var address string
	for ; len(args) > 0 && (address == "" || strings.HasPrefix(args[0], "-")); args = args[1:] {
		switch name := strings.TrimLeft(args[0], "-"); name {
		case args[0]:
			address = name
		case "json":
			s.json = true
		case "help", "h":
			return cmd.Help()
		case "zk-tls-config-file":
			return errors.New("-zk-tls-config-file is not supported: the tools do not speak TLS; use ZooKeeper's plain port")
		default:
			return fmt.Errorf("unknown flag %q; see --help", args[0])
		}
	}
	if address == "" {
		return errors.New("no ZooKeeper is named; give host:port, and then a command if you like")
	}
	session, err := client.ConnectZooKeeper(cmd.Context(), address)
	if err != nil {
		return client.NamingZooKeeperAs("the address", err)
	}
	defer session.Close()
	s.session, s.tree = session, session.Raw()
	if !s.json {
		if err := cli.Print(cmd, fmt.Sprintf(banner, address)); err != nil {
			return err
		}
	}
	if len(args) == 0 {
		return s.runInput()
	}
	if err := s.execute(args); !errors.Is(err, errQuit) {
		return err
	}
	return nil
}

type shell struct {
	cmd     *cobra.Command
	session *zkclient.Session
	tree    zkclient.Raw
	json    bool
}

// runInput goes on after a command that fails, as ZooKeeper's shell does, but then fails a script.
func (s *shell) runInput() error {
	interactive := cli.Interactive(s.cmd)
	input := bufio.NewReader(transform.NewReader(s.cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)))
	var outcome error
	for number, ended := 1, false; !ended; number++ {
		if interactive {
			fmt.Fprint(s.cmd.ErrOrStderr(), "zk> ")
		}
		line, err := readLine(s.cmd.Context(), input)
		if ended = errors.Is(err, io.EOF) || err != nil && interactive; err != nil && !ended {
			return err
		}
		words, err := split(line)
		if err == nil && len(words) > 0 {
			err = s.execute(words)
		}
		switch {
		case err == nil:
		case errors.Is(err, errQuit):
			return outcome
		case errors.Is(err, cli.ErrOutputClosed), s.session.Err() != nil, s.cmd.Context().Err() != nil:
			return err
		case interactive:
			cli.Report(s.cmd, err)
		default:
			cli.Report(s.cmd, fmt.Errorf("line %d: %w", number, err))
			outcome = cli.ErrReported
		}
	}
	return outcome
}

// readLine gives way to a signal, which a read does not.
func readLine(ctx context.Context, input *bufio.Reader) (string, error) {
	var line string
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = input.ReadString('\n')
		read <- err
	}()
	select {
	case err := <-read:
		return line, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// split cuts a line, unless it is a # comment, into words.
// A quote counts only at the start of one, so that JSON needs none around it.
func split(line string) (words []string, err error) {
	const blanks = " \t\r\n"
	for {
		if line = strings.TrimLeft(line, blanks); line == "" || line[0] == '#' && len(words) == 0 {
			return words, nil
		}
		if quote := line[:1]; quote == `"` || quote == `'` {
			word, rest, closed := strings.Cut(line[1:], quote)
			if !closed || rest != "" && !strings.Contains(blanks, rest[:1]) {
				return nil, fmt.Errorf("a word that starts with %s must end at the next one; use the other kind of quote around it", quote)
			}
			words, line = append(words, word), rest
			continue
		}
		end := strings.IndexAny(line+" ", blanks)
		words, line = append(words, line[:end]), line[end:]
	}
}
