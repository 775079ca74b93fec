package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/mountd/wire"
)

// keyFlags are the options for the keys of create, but for those that a command has a meaning of its own for.
func keyFlags(except ...string) (flags []cli.Flag) {
	for _, key := range createKeys(except) {
		flags = append(flags, flagOf(key))
	}
	return flags
}

func createKeys(except []string) []wire.Key {
	return slices.DeleteFunc(mountd.Keys(), func(key wire.Key) bool { return !key.Create || slices.Contains(except, key.Name) })
}

func flagOf(key wire.Key) cli.Flag {
	short := strings.Fields(key.Short)
	switch key.Kind {
	case wire.SwitchKey:
		return switchFlag(key.Flag, key.Short, key.Help)
	case wire.NumberKey:
		return &cli.IntFlag{Name: key.Flag, Aliases: short, Usage: key.Help, DefaultText: key.Default}
	case wire.TimeKey:
		return &cli.DurationFlag{Name: key.Flag, Aliases: short, Usage: key.Help, DefaultText: key.Default}
	case wire.ListKey:
		return &cli.StringSliceFlag{Name: key.Flag, Aliases: short, Usage: key.Help, DefaultText: key.Default}
	case wire.RepeatedKey, wire.PairKey:
		return &cli.GenericFlag{Name: key.Flag, Aliases: short, Usage: key.Help, DefaultText: key.Default, Value: new(repeated)}
	default:
		return &cli.StringFlag{Name: key.Flag, Aliases: short, Usage: key.Help, DefaultText: key.Default, TakesFile: key.Kind == wire.FolderKey}
	}
}

// keys reads keyFlags.
func (c *call) keys(s session, except ...string) (wire.Keys, error) {
	keys := wire.Keys{}
	for _, key := range createKeys(except) {
		if !c.IsSet(key.Flag) {
			continue
		}
		values, err := c.valuesOf(s, key)
		if err != nil {
			return nil, err
		}
		keys.Add(key.Name, values...)
	}
	return keys, nil
}

func (c *call) valuesOf(s session, key wire.Key) ([]string, error) {
	switch key.Kind {
	case wire.SwitchKey:
		return []string{onOrOff(c.Bool(key.Flag) != strings.HasPrefix(key.Flag, "no-"))}, nil
	case wire.NumberKey:
		return []string{strconv.Itoa(c.Int(key.Flag))}, nil
	case wire.TimeKey:
		return []string{c.Duration(key.Flag).String()}, nil
	case wire.ListKey:
		return c.StringSlice(key.Flag), nil
	case wire.RepeatedKey, wire.PairKey:
		for _, value := range c.all(key.Flag) {
			if key.Kind == wire.PairKey && !strings.Contains(value, "=") {
				return nil, c.misuse(fmt.Sprintf("%q is not KEY=VALUE", value))
			}
		}
		return c.all(key.Flag), nil
	default:
		return c.textOf(s, key)
	}
}

// textOf makes paths absolute only for a daemon on this machine. An empty text is the default.
func (c *call) textOf(s session, key wire.Key) (_ []string, err error) {
	text := c.String(key.Flag)
	switch {
	case text == "" && key.Kind == wire.PolicyKey: // an unset variable in a script must not open the network
		return nil, c.misuse("--" + key.Flag + " is empty")
	case text == "" && !key.Agent:
		return nil, nil
	case key.Kind == wire.FolderKey && s.url == "":
		text, err = filepath.Abs(text)
	case key.Kind == wire.ImageKey:
		text, err = s.imageName(text)
	}
	return []string{text}, err
}

func onOrOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

func setCommand() command {
	var names []string
	about := "A switch is on or off, and a time may be off. none clears an agents' setting, such as model.\n" +
		"A new cpus, memory or disk takes a boot in a VM. Its processes are saved first, and\nharness checkout - brings them back. A container boots only for more disk or less\nmemory, and that ends its processes unsaved. The keys are:\n"
	for _, key := range mountd.Keys() {
		if key.Set {
			names = append(names, key.Name)
			about += fmt.Sprintf("\n    %-13s %s", key.Name, strings.ReplaceAll(strings.TrimSuffix(key.Help, "; may be repeated"), "`", ""))
		}
	}
	return command{name: "set", args: "KEY VALUE", least: 1, most: 2, run: set, summary: "change a sandbox's setting", about: about,
		examples: "harness set autocommit on\nharness set idle 10m\nharness set memory 4G", suggest: []suggester{oneOf(names...), oneOf("on", "off")},
		flags: quietFlags(switchFlag("json", "", "print what the change took, as JSON"))}
}

func set(c *call) error {
	name, value := cutSetting(c.args)
	keys := wire.Keys{name: {value}}
	for _, key := range mountd.Keys() {
		if key.Name == name && value == "" {
			return c.misuse("the value is missing")
		} else if key.Name == name {
			keys[name] = key.Parse(value)
		}
	}
	doing := waiting
	if slices.Contains([]string{"cpus", "memory", "disk"}, name) {
		doing = "resizing, which may take a boot"
	}
	var changed wire.Changed
	err := c.onChosen(doing, func(s session) (err error) {
		changed, err = s.Set(c.ctx(), s.sandbox, keys)
		return err
	})
	printNotes(c, changed.Notes...)
	if err == nil && c.Bool("json") {
		return printJSON(changed)
	}
	return err
}

// cutSetting reads KEY VALUE or KEY=VALUE.
func cutSetting(words []string) (name, value string) {
	if len(words) > 1 {
		return strings.ToLower(strings.TrimSuffix(words[0], "=")), words[1]
	}
	name, value, _ = strings.Cut(words[0], "=")
	return strings.ToLower(name), value
}
