package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"github.com/urfave/cli/v2"

	"harness/mountd"
	"harness/mountd/wire"
)

func buildCommand() command {
	return command{name: "build", args: "-t NAME [OPTION…] [DIR]", most: 1, run: buildImage,
		summary: "build an image from a Dockerfile",
		about: `DIR, or the current folder, holds the Dockerfile and the files that it copies.
Steps that have not changed are taken from the cache. With --start, a sandbox from
the image wakes with that server running. Prints the image's name.`,
		examples: "harness build -t app\nharness build -t web --start 'npm start' --ready 'curl -fs localhost:3000'\nharness create --image web",
		flags: outputFlags("its name, and no progress", append([]cli.Flag{
			&cli.GenericFlag{Name: "tag", Aliases: []string{"t"}, Value: new(repeated), Usage: "call the image `NAME`"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "read the Dockerfile from `FILE`, or - for stdin", DefaultText: "DIR/Dockerfile"},
			&cli.GenericFlag{Name: "build-arg", Value: new(repeated), Usage: "give an ARG as `KEY=VALUE`, or pass on KEY from here; may be repeated"},
			&cli.StringFlag{Name: "target", Usage: "end at the stage `NAME`", DefaultText: "the last"},
			switchFlag("no-cache", "", "run every step again"),
			&cli.StringFlag{Name: "start", Usage: "start a server with `SCRIPT`, and save it running"},
			&cli.StringFlag{Name: "ready", Usage: "wait until `SCRIPT` succeeds before that is saved"},
			&cli.DurationFlag{Name: "ready-timeout", Usage: "wait at most `TIME` for that", DefaultText: "5m"},
		}, keyFlags(notBuildKeys()...)...)...)}
}

func notBuildKeys() []string {
	names := mapped(mountd.Keys(), func(key wire.Key) string { return key.Name })
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(wire.BuildKeys(), name) })
}

func buildImage(c *call) error {
	order, err := c.buildOrder()
	if err != nil {
		return err
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	if order.Keys, err = c.keys(s, notBuildKeys()...); err != nil {
		return err
	}
	// Until the first step, the daemon takes in the context and fetches images.
	fetching, cancel := context.WithCancel(c.ctx())
	defer cancel()
	prepared := sync.OnceFunc(c.progressWithSteps("preparing the build", s.FollowBuilds(fetching)).stop)
	var unseen wire.BuildTail
	image, err := s.Build(c.ctx(), order, func(event wire.BuildEvent) {
		prepared()
		if c.Bool("quiet") {
			unseen.Add(event)
		} else {
			fmt.Fprintln(os.Stderr, describeBuildEvent(event))
		}
	})
	prepared()
	switch {
	case c.ctx().Err() != nil && err != nil:
		return exitError{interrupted, errors.New("interrupted; the steps that had finished are cached")}
	case err != nil:
		return unseen.Explain(err)
	}
	return printResult(c, image, image.Name)
}

func (c *call) buildOrder() (wire.Build, error) {
	names := c.all("tag")
	switch {
	case len(names) != 1 || names[0] == "":
		return wire.Build{}, c.misuse("give the image one name, with -t")
	case len(c.args) > 0 && c.arg(0) == "": // an unset variable in a script must not send the current folder
		return wire.Build{}, c.misuse("the folder's name is empty")
	}
	order := wire.Build{Name: names[0], Dir: cmp.Or(c.arg(0), "."), File: c.String("file"), Target: c.String("target"),
		NoCache: c.Bool("no-cache"), Start: c.String("start"), Ready: c.String("ready")}
	if order.File == "-" {
		order.File = "/dev/stdin"
	}
	if c.IsSet("ready-timeout") {
		order.ReadyTimeout = c.Duration("ready-timeout").String()
	}
	for _, arg := range c.all("build-arg") {
		if strings.Contains(arg, "=") {
			order.Args = append(order.Args, arg)
		} else if value, set := os.LookupEnv(arg); set {
			order.Args = append(order.Args, arg+"="+value)
		}
	}
	return order, nil
}

func describeBuildEvent(event wire.BuildEvent) string {
	switch {
	case event.Output != nil:
		// Of a line that redraws itself, a terminal would show the last form.
		line := strings.TrimRight(*event.Output, "\r")
		return "    " + inert(ansi.Strip(line[strings.LastIndexByte(line, '\r')+1:]))
	case event.Step == "":
		return oneLine(event.Note)
	case event.Line == 0:
		return oneLine(event.Step)
	case event.Cached:
		return fmt.Sprintf("%d: %s (cached)", event.Line, oneLine(event.Step))
	}
	return fmt.Sprintf("%d: %s", event.Line, oneLine(event.Step))
}
