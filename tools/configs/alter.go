package configs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"gregor/conf"
	"gregor/tools/cli"
	"gregor/tools/manage"
)

// change reads what the flags want done to a resource.
func (o *options) change(resource manage.Resource) (change manage.Change, err error) {
	if err := cli.Exclude(o.cmd, "add-config", "add-config-file"); err != nil {
		return change, err
	}
	change = manage.Change{Resource: resource, Remove: conf.SplitList(strings.Join(o.remove, ","))}
	if o.cmd.Flags().Changed("add-config-file") {
		change.Set, err = readSettings(o.addFile)
	} else {
		change.Set, err = parseSettings(strings.Join(o.add, ","))
	}
	if err != nil {
		return change, err
	}
	for _, key := range change.Remove {
		if _, set := change.Set[key]; set {
			return change, fmt.Errorf("%q is both added and deleted; do one", key)
		}
		if strings.Contains(key, "=") {
			return change, fmt.Errorf("--delete-config %q has a value; give only the key", key)
		}
	}
	if len(change.Set)+len(change.Remove) == 0 {
		return change, errors.New("nothing to alter; give settings with --add-config, --add-config-file or --delete-config")
	}
	return change, nil
}

func readSettings(file string) (map[string]string, error) {
	path, err := cli.FindFile(file)
	if err != nil {
		return nil, err
	}
	return conf.ReadProperties(path)
}

// leadingSetting matches key=value or key=[list], and the comma after it.
var leadingSetting = regexp.MustCompile(`^\s*([^=,\s]+)\s*=\s*(?:\[([^\[\]]*)\]|([^,\[\]]*))\s*(?:,|$)`)

func parseSettings(text string) (map[string]string, error) {
	settings := map[string]string{}
	for strings.TrimSpace(text) != "" {
		match := leadingSetting.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("--add-config is not key=value from %q on; a value with commas goes in brackets, as in cleanup.policy=[compact,delete]", text)
		}
		if _, repeated := settings[match[1]]; repeated {
			return nil, fmt.Errorf("--add-config sets %q twice; set it once", match[1])
		}
		settings[match[1]], text = strings.TrimSpace(match[2]+match[3]), text[len(match[0]):]
	}
	return settings, nil
}

func (o *options) alter(ctx context.Context, cluster manage.Cluster, change manage.Change) error {
	if err := checkRemovals(ctx, cluster, change); err != nil {
		return err
	}
	if err := cluster.Alter(ctx, change); err != nil {
		return err
	}
	switch {
	case o.target.IsZooKeeper():
		return cli.Print(o.cmd, "Completed Updating config for entity: "+oldName(change.Resource)+".\n")
	case change.Name == "":
		return cli.Print(o.cmd, "Completed updating default config for "+newName(change.Resource)+".\n")
	}
	return cli.Print(o.cmd, "Completed updating config for "+newName(change.Resource)+".\n")
}

// checkRemovals keeps a mistyped key from seeming to have been removed.
func checkRemovals(ctx context.Context, cluster manage.Cluster, change manage.Change) error {
	if len(change.Remove) == 0 {
		return nil
	}
	described, err := cluster.Describe(ctx, change.Resource)
	if errors.Is(err, manage.ErrBrokerDown) {
		return nil
	} else if err != nil {
		return err
	}
	own := manage.Own(described[change.Resource])
	for _, key := range change.Remove {
		if _, set := own[key]; !set {
			return fmt.Errorf("%q is not set on %v, so nothing was changed; see --describe for what is", key, change.Resource)
		}
	}
	return nil
}
