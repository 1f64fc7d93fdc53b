// Package client connects a tool to a cluster, through brokers or through
// ZooKeeper, from Kafka's flags and client properties, and explains failures.
package client

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"gregor/tools/cli"
)

// Flags are the flags by which a command learns its brokers and client properties.
type Flags struct {
	cmd       *cobra.Command
	file      string
	pairsFlag string
	pairs     []string
	shorthand [][2]string // a flag and the property that it sets
}

// AdminFlags defines --bootstrap-server and --command-config.
func AdminFlags(cmd *cobra.Command) *Flags {
	return newFlags(cmd, "command-config")
}

// RoleFlags defines --bootstrap-server and, for the role "producer",
// --producer.config and --producer-property.
func RoleFlags(cmd *cobra.Command, role string) *Flags {
	f := newFlags(cmd, role+".config")
	f.pairsFlag = role + "-property"
	cmd.Flags().StringArrayVar(&f.pairs, f.pairsFlag, nil, "a client property as `key=value`; repeatable, and beats --"+role+".config")
	return f
}

func newFlags(cmd *cobra.Command, fileFlag string) *Flags {
	f := &Flags{cmd: cmd}
	cmd.Flags().StringVar(&f.file, fileFlag, "", "a `file` of client properties")
	f.Shorthand("bootstrap-server", "bootstrap.servers", "brokers to start from, as `host:port,...`")
	return f
}

// Shorthand defines a flag that sets a client property, and beats its other sources.
func (f *Flags) Shorthand(flag, key, usage string) {
	f.cmd.Flags().String(flag, "", usage)
	f.shorthand = append(f.shorthand, [2]string{flag, key})
}

// Properties returns the client properties from all their sources.
func (f *Flags) Properties() (*cli.Properties, error) {
	properties, err := cli.LoadProperties(f.file, f.pairsFlag, f.pairs)
	if err != nil {
		return nil, err
	}
	for _, shorthand := range f.shorthand {
		if flag := f.cmd.Flags().Lookup(shorthand[0]); flag.Changed {
			properties.Set(shorthand[1], flag.Value.String())
		}
	}
	return properties, nil
}

// parseServers splits a list of brokers, each of which may start with a listener's name.
func parseServers(list string) ([]string, error) {
	var servers []string
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		address := entry
		if _, rest, found := strings.Cut(entry, "://"); found {
			address = rest
		}
		host, port, err := net.SplitHostPort(address)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
			return nil, fmt.Errorf("the broker %q is not host:port; write a list as host1:9092,host2:9092", entry)
		}
		servers = append(servers, net.JoinHostPort(cmp.Or(host, "localhost"), port))
	}
	if len(servers) == 0 {
		return nil, fmt.Errorf("no broker is named; give --bootstrap-server host:port")
	}
	return servers, nil
}
