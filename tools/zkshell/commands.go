package zkshell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"

	"gregor/tools/cli"
	"gregor/tools/client"
)

const anyVersion = -1

var errQuit = errors.New("quit")

// A command's usage is also its grammar: flags, then operands, with the optional ones in brackets.
type command struct {
	usage string
	run   func(*shell, context.Context, invocation) (answer, error)
}

var commands = map[string]command{
	"addauth":              {"scheme auth", (*shell).addAuth},
	"create":               {"[-s] [-e] path [data] [acl]", (*shell).create},
	"delete":               {"[-v version] path [version]", (*shell).delete},
	"deleteall":            {"path", (*shell).deleteAll},
	"get":                  {"[-s] path", (*shell).get},
	"getAcl":               {"[-s] path", (*shell).getACL},
	"getAllChildrenNumber": {"path", (*shell).countDescendants},
	"ls":                   {"[-s] [-R] path", (*shell).list},
	"ls2":                  {"path", (*shell).listWithStat},
	"rmr":                  {"path", (*shell).deleteAll},
	"set":                  {"[-s] [-v version] path data [version]", (*shell).set},
	"setAcl":               {"[-s] [-v version] path acl", (*shell).setACL},
	"stat":                 {"path", (*shell).stat},
	"sync":                 {"path", (*shell).sync},
}

func help() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintf(&text, "  %s %s\n", name, commands[name].usage)
	}
	return text.String() + "  help\n  quit\n"
}

// invocation is a command's words, sorted out.
type invocation struct {
	flags    map[string]bool
	operands map[string]string
	version  int32
}

func (i invocation) path() string { return i.operands["path"] }

func (c command) parse(words []string) (invocation, error) {
	i := invocation{flags: map[string]bool{}, operands: map[string]string{}, version: anyVersion}
	grammar := strings.Fields(strings.ReplaceAll(c.usage, "[-v version]", "[-v]"))
	names := slices.DeleteFunc(slices.Clone(grammar), func(word string) bool { return strings.HasPrefix(word, "[-") })
	for ; len(words) > 0; words = words[1:] {
		word := words[0]
		switch isFlag := slices.Contains(grammar, "["+word+"]") && strings.HasPrefix(word, "-"); {
		case isFlag && word != "-v":
			i.flags[word] = true
		case isFlag && len(words) > 1:
			words, i.operands["version"] = words[1:], words[1]
		case word == "-w":
			return i, errors.New("watches are not supported")
		case isFlag, len(names) == 0, strings.HasPrefix(word, "-") && len(i.operands) == 0:
			return i, fmt.Errorf("%q is unexpected", word)
		default:
			names, i.operands[strings.Trim(names[0], "[]")] = names[1:], word
		}
	}
	if len(names) > 0 && names[0][0] != '[' {
		return i, fmt.Errorf("the %s is missing", names[0])
	}
	if text, given := i.operands["version"]; given {
		version, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return i, fmt.Errorf("%q is not a version, and data with spaces needs quotes", text)
		}
		i.version = int32(version)
	}
	return i, nil
}

func (s *shell) execute(words []string) error {
	name := words[0]
	c, known := commands[name]
	switch {
	case name == "quit" || name == "close":
		return errQuit
	case name == "help":
		return cli.Print(s.cmd, help())
	case !known:
		return fmt.Errorf("there is no command %+q; see help", name)
	}
	i, err := c.parse(words[1:])
	if err != nil {
		return fmt.Errorf("%w; write %s %s", err, name, c.usage)
	}
	ctx, cancel := context.WithTimeout(s.cmd.Context(), client.DefaultTimeout)
	defer cancel()
	a, err := c.run(s, ctx, i)
	if err != nil {
		return explain(err, i.path())
	}
	if !i.flags["-s"] && name != "stat" {
		a.Stat = nil
	}
	if s.json {
		return cli.Print(s.cmd, cli.JSON(a))
	}
	if a.Created != "" {
		fmt.Fprintln(s.cmd.ErrOrStderr(), "Created", a.Created) // where ZooKeeper's shell says it
	}
	return cli.Print(s.cmd, a.String())
}

// causes start with the words that scripts look for.
var causes = map[error]string{
	zk.ErrNoNode:                  "Node does not exist: %s",
	zk.ErrNodeExists:              "Node already exists: %s",
	zk.ErrNotEmpty:                "Node not empty: %s; deleteall takes its children too",
	zk.ErrBadVersion:              "%s has another version; see stat",
	zk.ErrNoAuth:                  "the ACL of %s, or of its parent, forbids this; see getAcl, and use addauth or " + client.GiveZooKeeperCredentials,
	zk.ErrInvalidACL:              "the server does not take this ACL for %s; check its schemes and ids, and use addauth before auth::",
	zk.ErrNoChildrenForEphemerals: "the parent of %s is ephemeral, and can have no children",
	zk.ErrInvalidPath:             "%q is not a path; start it with a slash, and end it without one",
}

func explain(err error, path string) error {
	if errors.Is(err, zk.ErrNoAuth) {
		err = zk.ErrNoAuth // perhaps with a remedy that is not the shell's
	}
	if cause, known := causes[err]; known {
		return fmt.Errorf(cause, path)
	}
	return err
}

func (s *shell) addAuth(ctx context.Context, i invocation) (answer, error) {
	return answer{}, s.tree.AddAuth(ctx, i.operands["scheme"], []byte(i.operands["auth"]))
}

func (s *shell) create(ctx context.Context, i invocation) (a answer, err error) {
	var flags int32
	if i.flags["-e"] {
		flags |= zk.FlagEphemeral
	}
	if i.flags["-s"] {
		flags |= zk.FlagSequence
	}
	var acl []zk.ACL
	if text, given := i.operands["acl"]; given {
		acl, err = parseACL(text)
	} else {
		acl, err = s.tree.DefaultACL(ctx, i.path())
	}
	if err != nil {
		return a, err
	}
	var data []byte
	if text, given := i.operands["data"]; given {
		data = []byte(text)
	}
	a.Created, err = s.tree.Create(ctx, i.path(), data, flags, acl)
	return a, err
}

func (s *shell) delete(ctx context.Context, i invocation) (answer, error) {
	return answer{}, s.tree.Delete(ctx, i.path(), i.version)
}

func (s *shell) deleteAll(ctx context.Context, i invocation) (answer, error) {
	if i.path() == "/" {
		return answer{}, errors.New("the root cannot be deleted; name the znodes below it")
	}
	paths, err := s.walk(ctx, i.path())
	if err != nil {
		return answer{}, err
	}
	progress := cli.NewProgress(s.cmd, "Deleting", cli.Items, int64(len(paths)))
	defer progress.Close()
	for _, path := range slices.Backward(paths) {
		if err := s.tree.Delete(s.cmd.Context(), path, anyVersion); err != nil && !errors.Is(err, zk.ErrNoNode) {
			return answer{}, explain(err, path)
		}
		progress.Add(1)
	}
	return answer{}, nil
}

// walk returns a znode and all below it, as ZooKeeper's shell orders them: a node's children come together, before any of theirs.
func (s *shell) walk(ctx context.Context, root string) ([]string, error) {
	paths := []string{root}
	var visit func(parent string) error
	visit = func(parent string) error {
		node, err := s.tree.Children(ctx, parent)
		if err != nil && (parent == root || !errors.Is(err, zk.ErrNoNode)) {
			return explain(err, parent)
		}
		first := len(paths)
		for _, name := range node.Children {
			paths = append(paths, strings.TrimSuffix(parent, "/")+"/"+name)
		}
		for _, child := range paths[first:] {
			if err := visit(child); err != nil {
				return err
			}
		}
		return nil
	}
	err := visit(root)
	return paths, err
}

func (s *shell) get(ctx context.Context, i invocation) (answer, error) {
	node, err := s.tree.Get(ctx, i.path())
	return answer{Data: (*cli.Content)(&node.Data), Stat: statOf(node.Stat)}, err
}

func (s *shell) getACL(ctx context.Context, i invocation) (answer, error) {
	node, err := s.tree.ACL(ctx, i.path())
	return answer{ACL: grantsOf(node.ACL), Stat: statOf(node.Stat)}, err
}

func (s *shell) countDescendants(ctx context.Context, i invocation) (answer, error) {
	paths, err := s.walk(ctx, i.path())
	return answer{Count: new(len(paths) - 1)}, err
}

func (s *shell) list(ctx context.Context, i invocation) (answer, error) {
	if i.flags["-R"] {
		paths, err := s.walk(ctx, i.path())
		return answer{Paths: paths}, err
	}
	node, err := s.tree.Children(ctx, i.path())
	return answer{Children: append([]string{}, node.Children...), Stat: statOf(node.Stat)}, err
}

func (s *shell) listWithStat(ctx context.Context, i invocation) (answer, error) {
	i.flags["-s"] = true
	return s.list(ctx, i)
}

func (s *shell) set(ctx context.Context, i invocation) (answer, error) {
	stat, err := s.tree.Set(ctx, i.path(), []byte(i.operands["data"]), i.version)
	return answer{Stat: statOf(stat)}, err
}

func (s *shell) setACL(ctx context.Context, i invocation) (answer, error) {
	acl, err := parseACL(i.operands["acl"])
	if err != nil {
		return answer{}, err
	}
	stat, err := s.tree.SetACL(ctx, i.path(), acl, i.version)
	return answer{Stat: statOf(stat)}, err
}

func (s *shell) stat(ctx context.Context, i invocation) (answer, error) {
	node, err := s.tree.Stat(ctx, i.path())
	return answer{Stat: statOf(node.Stat)}, err
}

func (s *shell) sync(ctx context.Context, i invocation) (answer, error) {
	return answer{Synced: true}, s.tree.Sync(ctx, i.path())
}
