package main

import (
	"flag"
	"io"

	"github.com/urfave/cli/v2"
)

// parseLateFlags returns a command's arguments, after applying the flags that
// stand among them. The library stops at the first argument; people do not.
func parseLateFlags(c *cli.Context) ([]string, error) {
	set := flag.NewFlagSet(c.Command.Name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	for _, f := range c.Command.Flags {
		for _, name := range f.Names() {
			apply := func(value string) error { return c.Set(f.Names()[0], value) }
			if _, isSwitch := f.(*cli.BoolFlag); isSwitch {
				set.BoolFunc(name, "", apply)
			} else {
				set.Func(name, "", apply)
			}
		}
	}
	var args []string
	for rest := c.Args().Slice(); len(rest) > 0; rest = set.Args() {
		args = append(args, rest[0])
		if err := set.Parse(rest[1:]); err != nil {
			return nil, err
		}
	}
	return args, nil
}
