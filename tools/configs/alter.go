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

// settings reads what the flags want set and removed.
func (o *options) settings() (set map[string]string, remove []string, err error) {
	if err := cli.Exclude(o.cmd, "add-config", "add-config-file"); err != nil {
		return nil, nil, err
	}
	if o.cmd.Flags().Changed("add-config-file") {
		set, err = readSettings(o.addFile)
	} else if set, err = parseSettings(strings.Join(o.add, ",")); err != nil && o.mayHoldSecret() {
		err = errors.New("--add-config is not a list of key=value with each key once; a password goes in brackets, as in SCRAM-SHA-256=[password=...], " +
			"and one that has brackets itself in --add-config-file")
	}
	if err != nil {
		return nil, nil, err
	}
	remove = conf.SplitList(strings.Join(o.remove, ","))
	for _, key := range remove {
		if _, added := set[key]; added {
			return nil, nil, fmt.Errorf("%q is both added and deleted; do one", key)
		}
		if key, _, hasValue := strings.Cut(key, "="); hasValue {
			return nil, nil, fmt.Errorf("--delete-config %q has a value; give only the key", key)
		}
	}
	if len(set)+len(remove) == 0 {
		return nil, nil, errors.New("nothing to alter; give settings with --add-config, --add-config-file or --delete-config")
	}
	return set, remove, nil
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
	return o.printCompleted(oldName(change.Resource), newName(change.Resource), change.Name == "")
}

func (o *options) printCompleted(oldName, newName string, isDefault bool) error {
	switch {
	case o.target.IsZooKeeper():
		return cli.Print(o.cmd, "Completed Updating config for entity: "+oldName+".\n")
	case isDefault:
		return cli.Print(o.cmd, "Completed updating default config for "+newName+".\n")
	}
	return cli.Print(o.cmd, "Completed updating config for "+newName+".\n")
}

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
	return checkAreSet(change.Remove, manage.Own(described[change.Resource]), change.Resource)
}

// checkAreSet keeps a mistyped key from seeming to have been removed.
func checkAreSet(keys []string, config map[string]string, owner fmt.Stringer) error {
	for _, key := range keys {
		if _, set := config[key]; !set {
			return fmt.Errorf("%q is not set on %v, so nothing was changed; see --describe for what is", key, owner)
		}
	}
	return nil
}
