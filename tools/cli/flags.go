package cli

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const (
	refusalAnnotation = "refusal"
	aliasAnnotation   = "alias"
)

// standardize rewrites Kafka's ways of typing flags as pflag's: a name may have
// one dash or be cut to a unique prefix, and an optional value may be the next
// argument.
func standardize(cmd *cobra.Command, args []string) ([]string, error) {
	cmd.InitDefaultHelpFlag()
	var standard []string
	seen := map[string]bool{}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			return append(standard, args[i:]...), nil
		}
		if len(arg) < 2 || arg[0] != '-' {
			standard = append(standard, arg)
			continue
		}
		typed, value, hasValue := strings.Cut(arg, "=")
		flag, err := findFlag(cmd.Flags(), typed)
		if err != nil {
			return nil, err
		}
		if other := flag.Annotations[aliasAnnotation]; other != nil {
			flag = cmd.Flags().Lookup(other[0])
		}
		if _, repeatable := flag.Value.(pflag.SliceValue); seen[flag.Name] && !repeatable {
			return nil, fmt.Errorf("--%s is given twice; give it once", flag.Name)
		}
		seen[flag.Name] = true

		if !hasValue && flag.Value.Type() != "bool" && i+1 < len(args) && isValue(cmd.Flags(), flag, args[i+1]) {
			i++
			value, hasValue = args[i], true
		}
		switch {
		case hasValue:
			standard = append(standard, "--"+flag.Name+"="+value)
		case flag.NoOptDefVal != "":
			standard = append(standard, "--"+flag.Name)
		default:
			return nil, fmt.Errorf("--%s needs a value; see --help", flag.Name)
		}
	}
	return standard, nil
}

// isValue reports whether the argument after a flag is that flag's value.
func isValue(flags *pflag.FlagSet, flag *pflag.Flag, next string) bool {
	if flag.NoOptDefVal != "" {
		return !strings.HasPrefix(next, "-")
	}
	typed, _, _ := strings.Cut(next, "=")
	name, dashed := strings.CutPrefix(typed, "--")
	return !dashed || flags.Lookup(name) == nil
}

func findFlag(flags *pflag.FlagSet, typed string) (*pflag.Flag, error) {
	name := strings.TrimPrefix(typed[1:], "-")
	if flag := flags.Lookup(name); flag != nil {
		if refusal := flag.Annotations[refusalAnnotation]; refusal != nil {
			return nil, fmt.Errorf("--%s is not supported: %s", name, refusal[0])
		}
		return flag, nil
	}
	var candidates []string
	flags.VisitAll(func(flag *pflag.Flag) {
		if name != "" && !flag.Hidden && strings.HasPrefix(flag.Name, name) {
			candidates = append(candidates, flag.Name)
		}
	})
	switch len(candidates) {
	case 0:
		return nil, fmt.Errorf("unknown flag %q; see --help", typed)
	case 1:
		return flags.Lookup(candidates[0]), nil
	}
	return nil, fmt.Errorf("%q could mean --%s; write it in full", typed, strings.Join(candidates, " or --"))
}

// Refuse makes one of Kafka's flags fail with a reason, rather than as unknown.
func Refuse(cmd *cobra.Command, name, reason string) {
	cmd.Flags().Bool(name, false, "")
	flag := cmd.Flags().Lookup(name)
	flag.Hidden = true
	flag.Annotations = map[string][]string{refusalAnnotation: {reason}}
}

// Alias gives a flag a second name, by which some of Kafka's tools know it.
func Alias(cmd *cobra.Command, alias, name string) {
	cmd.Flags().String(alias, "", "another name for --"+name)
	cmd.Flags().Lookup(alias).Annotations = map[string][]string{aliasAnnotation: {name}}
}

// MaxArgs allows a command so many arguments that are not flags.
func MaxArgs(limit int) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > limit {
			return fmt.Errorf("unexpected argument %+q; a flag starts with two plain dashes and takes one value, see --help", args[limit])
		}
		return nil
	}
}

// Given returns those of the named flags that are on the command line.
func Given(cmd *cobra.Command, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		flag := cmd.Flags().Lookup(name)
		return !flag.Changed || flag.Value.Type() == "bool" && flag.Value.String() == "false"
	})
}

// OneOf returns the one of the named flags that was given, and fails if none or several were.
func OneOf(cmd *cobra.Command, names ...string) (string, error) {
	given := Given(cmd, names...)
	if len(given) == 0 {
		return "", fmt.Errorf("give --%s; see --help", strings.Join(names, " or --"))
	}
	return given[0], Exclude(cmd, given[0], given[1:]...)
}

// Exclude fails if a flag was given together with any of the others.
func Exclude(cmd *cobra.Command, name string, others ...string) error {
	if clashing := Given(cmd, others...); len(clashing) > 0 && len(Given(cmd, name)) > 0 {
		return fmt.Errorf("--%s cannot be used with --%s; leave one out", clashing[0], name)
	}
	return nil
}

// Integer is the type of a numeric flag.
type Integer interface{ int16 | int32 | int64 }

// IntFlag defines a flag for a decimal number no less than lowest. pflag's own
// would read 010 as eight.
func IntFlag[T Integer](cmd *cobra.Command, target *T, name string, lowest T, usage string) {
	cmd.Flags().Var(intValue[T]{target, lowest}, name, usage)
	cmd.Flags().Lookup(name).DefValue = "0" // keeps a default that means "unset" out of --help
}

type intValue[T Integer] struct {
	target *T
	lowest T
}

func (v intValue[T]) Type() string   { return "int" }
func (v intValue[T]) String() string { return "0" }

func (v intValue[T]) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < int64(v.lowest) {
		return fmt.Errorf("give a whole number, %d or more", v.lowest)
	}
	if int64(T(n)) != n {
		return fmt.Errorf("%d is too large; give a smaller number", n)
	}
	*v.target = T(n)
	return nil
}

// KeyValues splits the values of a repeatable key=value flag. The last of a key wins.
func KeyValues(flag string, pairs []string) (map[string]string, error) {
	values := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, fmt.Errorf("--%s %q is not key=value; write it so, in one argument", flag, pair)
		}
		values[key] = value
	}
	return values, nil
}
