package zkshell_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gregor/tools/cli/clitest"
	"gregor/tools/zkshell"
	"gregor/zkclient/zktest"
)

// shell is a chroot of its own.
type shell struct {
	t       *testing.T
	address string
}

func newShell(t *testing.T, addr string) shell {
	chroot := fmt.Sprint("/shell-", rand.Uint64())
	shell{t, addr}.run("", "create", chroot).OK(t)
	return shell{t, addr + chroot}
}

// run returns the output without its banner.
func (s shell) run(input string, args ...string) clitest.Result {
	s.t.Helper()
	result := clitest.Run(s.t, zkshell.Command(), input, append([]string{s.address}, args...)...)
	result.Out = strings.TrimPrefix(result.Out, "Connecting to "+s.address+"\n\nWATCHER::\n\nWatchedEvent state:SyncConnected type:None path:null\n")
	return result
}

func (s shell) prints(input, want string, args ...string) {
	s.t.Helper()
	if got := s.run(input, args...).OK(s.t); got != want {
		s.t.Errorf("%q %q printed %q, want %q", input, args, got, want)
	}
}

func TestCommands(t *testing.T) {
	zktest.Each(t, func(t *testing.T, addr string) {
		s := newShell(t, addr)
		created := s.run("create /a {\"version\":1}\ncreate /b\ncreate -s /a/n- 'two  words'\ncreate -e /mine \"\"\nget /mine\nls /\n")
		if created.OK(t) != "\n[a, b, mine]\n" || created.Err != "Created /a\nCreated /b\nCreated /a/n-0000000000\nCreated /mine\n" {
			t.Errorf("got %+v", created)
		}
		s.prints("", "[a, b]\n", "ls", "/")
		s.prints("", "/\n/a\n/b\n/a/n-0000000000\n", "ls", "-R", "/")
		s.prints("get /a\nget /b\nget /a/n-0000000000\nls /b\nsync /\ngetAllChildrenNumber /\ngetAcl /a\nquit\nget /never",
			"{\"version\":1}\nnull\ntwo  words\n[]\nSync is OK\n3\n'world,'anyone\n: cdrwa\n")
		s.prints("set /b -1 0\nget /b\nset -v 1 /b x\nget /b", "-1\nx\n")
		s.prints("", "", "set", "/b", "one 'argument' \xff")
		s.prints("get /b\nget /a\nls /b\nget /", `{"data":{"base64":"b25lICdhcmd1bWVudCcg/w=="}}`+"\n"+`{"data":"{\"version\":1}"}`+"\n"+`{"children":[]}`+"\n"+`{"data":null}`+"\n", "--json")

		stat := s.run("", "stat", "/a").OK(t)
		const zxid, date = `0x[0-9a-f]+\n`, `\w{3} \w{3} \d\d \d\d:\d\d:\d\d \S+ \d{4}\n`
		if !regexp.MustCompile(`\AcZxid = ` + zxid + `ctime = ` + date + `mZxid = ` + zxid + `mtime = ` + date + `pZxid = ` + zxid +
			`cversion = 1\ndataVersion = 0\naclVersion = 0\nephemeralOwner = 0x0\ndataLength = 13\nnumChildren = 1\n\z`).MatchString(stat) {
			t.Errorf("stat printed %q", stat)
		}
		s.prints("get -s /a\nls2 /a", "{\"version\":1}\n"+stat+"[n-0000000000]\n"+stat)
		s.prints("setAcl /b world:anyone:rwcda,ip:127.0.0.1:r\ngetAcl /b", "'world,'anyone\n: cdrwa\n'ip,'127.0.0.1\n: r\n")

		for line, want := range map[string]string{
			"get /missing":                         "Node does not exist: /missing",
			"stat /missing":                        "Node does not exist: /missing",
			"deleteall /missing":                   "Node does not exist: /missing",
			"create /a":                            "Node already exists: /a",
			"delete /a":                            "Node not empty: /a",
			"delete /b 7":                          "another version",
			"ls a":                                 "not a path",
			"ls /a/":                               "not a path",
			"rmr /":                                "root",
			`set /a {"a": 1}`:                      "needs quotes",
			"create /c two word":                   "needs quotes",
			`set /a "{"a":1}"`:                     "other kind of quote",
			"set /a":                               "the data is missing",
			"get -w /a":                            "watches",
			"get /a /b":                            "unexpected",
			"reconfig":                             "no command",
			"set /a " + strings.Repeat("x", 1<<20): "too large",
		} {
			s.run(line).Fails(t, "line 1", want)
		}
		s.prints("get /a\nrmr /a\ndelete /b\nls /", "{\"version\":1}\n[]\n")
	})
}

func TestAScriptGoesOnAfterAFailureAndThenFails(t *testing.T) {
	result := newShell(t, zktest.Embedded(t)).run("# it's a comment\n\nget /missing\nls /\n")
	if result.Fails(t, "line 3"); result.Out != "[]\n" {
		t.Errorf("printed %q", result.Out)
	}
}

func TestScriptsAsWindowsSavesThem(t *testing.T) {
	s := newShell(t, zktest.Embedded(t))
	const script = "create /é naïve\r\nget /é\r\ndelete /é\r\n"
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(script)
	for _, saved := range []string{script, "\ufeff" + script, wide} {
		s.prints(saved, "naïve\n")
	}
}

func TestAnACLHidesDataUntilAddauth(t *testing.T) {
	s := newShell(t, zktest.Apache(t))
	s.prints("addauth digest ann:pw\ncreate /private x auth::cdrwa", "")
	s.run("get /private").Fails(t, "addauth")
	s.prints("addauth digest ann:pw\nget /private", "x\n")
}

func TestASignalEndsTheWaitForInput(t *testing.T) {
	input, typing := io.Pipe()
	defer typing.Close()
	running := clitest.Start(t, zkshell.Command(), input, zktest.Embedded(t))
	running.Out.Await(t, "SyncConnected")
	running.Interrupt()
	running.Wait(t).Fails(t, "interrupted")
}

func TestBadAddresses(t *testing.T) {
	clitest.Run(t, zkshell.Command(), "").Fails(t, "host:port")
	clitest.Run(t, zkshell.Command(), "", zktest.FreeAddr(t), "ls", "/").Fails(t, "cannot reach ZooKeeper", "correct the address")
	clitest.Run(t, zkshell.Command(), "", zktest.Embedded(t)+"/missing", "ls", "/").Fails(t, "no such chroot")
	clitest.Run(t, zkshell.Command(), "", zktest.FreeAddr(t), "-zk-tls-config-file", "f").Fails(t, "TLS")
}
