package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// parse applies the flags, wherever they stand, and keeps the arguments. The
// library stops at the first argument, and people do not. With verbatim, flags
// end at the first argument, unless that is a name that "--" follows.
func (c *call) parse(of command) error {
	flags := slices.Concat(c.Command.Flags, c.App.Flags)
	for words := c.Args().Slice(); len(words) > 0; {
		switch word := words[0]; {
		case word == "--":
			c.hasDashes, c.beforeDashes = true, len(c.args)
			c.args = append(c.args, words[1:]...)
			return nil
		case !of.dashedArgs && unbundle(flags, word) != nil:
			words = append(unbundle(flags, word), words[1:]...)
		case isFlag(word) && (!of.dashedArgs || isOption(flags, word)):
			used, err := c.applyFlag(flags, words)
			if err != nil {
				return err
			}
			words = words[used:]
		case of.verbatim && (len(c.args) > 0 || !onlyFlagsBeforeDashes(flags, words[1:])):
			c.args = append(c.args, words...)
			return nil
		default:
			c.args, words = append(c.args, word), words[1:]
		}
	}
	return nil
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }

// unbundle splits -am into -a and -m, and -mTEXT into -m=TEXT. It returns nil for any other word.
func unbundle(flags []cli.Flag, word string) (words []string) {
	if len(word) < 3 || word[0] != '-' || isOption(flags, word) {
		return nil
	}
	for i := 1; i < len(word); i++ {
		short := "-" + word[i:i+1]
		flag, takesNext := findFlag(flags, short)
		switch {
		case flag == nil:
			return nil
		case takesNext && i+1 < len(word) && short != "-m":
			return nil // -sandbx is not -s andbx
		case takesNext && i+1 < len(word):
			return append(words, short+"="+word[i+1:])
		}
		words = append(words, short)
	}
	return words
}

// isOption tells a flag, or a long one that is misspelt, from a word such as -9.
func isOption(flags []cli.Flag, word string) bool {
	flag, _ := findFlag(flags, word)
	return flag != nil || strings.HasPrefix(word, "--")
}

// findFlag also tells whether the next word is the flag's value.
func findFlag(flags []cli.Flag, word string) (flag cli.Flag, takesNext bool) {
	name, _, joined := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
	at := slices.IndexFunc(flags, func(f cli.Flag) bool { return slices.Contains(f.Names(), name) })
	if at < 0 {
		return nil, false
	}
	_, isSwitch := flags[at].(*cli.BoolFlag)
	return flags[at], !joined && !isSwitch
}

func (c *call) applyFlag(flags []cli.Flag, words []string) (used int, err error) {
	flag, takesNext := findFlag(flags, words[0])
	spelled, value, joined := strings.Cut(words[0], "=")
	switch used = 1; {
	case flag == nil || flag == cli.VersionFlag:
		return 0, fmt.Errorf("unknown option %s", spelled)
	case takesNext && len(words) == 1:
		return 0, fmt.Errorf("%s lacks its value", spelled)
	case takesNext:
		value, used = words[1], 2
	case !joined:
		value = "true"
	}
	if c.Set(flag.Names()[0], value) != nil {
		return 0, fmt.Errorf("%s cannot be %q%s", spelled, value, validForm(flag))
	}
	return used, nil
}

func validForm(flag cli.Flag) string {
	switch flag.(type) {
	case *cli.DurationFlag:
		return "; write it like 30s, 10m or 2h"
	case *cli.IntFlag:
		return "; give a whole number"
	}
	return ""
}

func onlyFlagsBeforeDashes(flags []cli.Flag, words []string) bool {
	for i := 0; i < len(words) && isFlag(words[i]); i++ {
		flag, takesNext := findFlag(flags, words[i])
		if flag == nil {
			return words[i] == "--"
		}
		if takesNext {
			i++
		}
	}
	return false
}

// A repeated flag keeps each value whole, where the library's would split at commas.
type repeated []string

func (r *repeated) Set(value string) error {
	*r = append(*r, value)
	return nil
}

func (r *repeated) String() string { return strings.Join(*r, " ") }

func (c *call) all(flag string) []string {
	if values, ok := c.Generic(flag).(*repeated); ok {
		return *values
	}
	return nil
}

func switchFlag(name, short, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Aliases: strings.Fields(short), Usage: usage, DisableDefaultText: true}
}

// outputFlags are those of a command that has a result; brief is what -q prints.
func outputFlags(brief string, more ...cli.Flag) []cli.Flag {
	return append(more, switchFlag("json", "", "print JSON"), switchFlag("quiet", "q", "print only "+brief))
}

func quietFlags(more ...cli.Flag) []cli.Flag {
	return append(more, switchFlag("quiet", "q", "show no progress"))
}
