package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

func createCommand() command {
	return command{name: "create", args: "[NAME] [OPTION…]", most: 1, run: create,
		summary: "make a sandbox, and make it the current one",
		about: `Prints its name when it is ready, on branch main with one commit. The first one
on a host also builds the kernel and the image, which takes minutes.`,
		examples: "harness create\nharness create --name small --image busybox --memory 256M",
		flags: outputFlags("its name, and no progress", append([]cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "call it `NAME`", DefaultText: "generated"}}, keyFlags()...)...)}
}

func create(c *call) error {
	if c.IsSet("name") && len(c.args) > 0 {
		return c.misuse("the name is given twice")
	}
	return makeSandbox(c, cmp.Or(c.String("name"), c.arg(0)), session.Create)
}

// makeSandbox makes what ask gives the current sandbox.
func makeSandbox(c *call, name string, ask func(session, context.Context, wire.Create) (wire.Sandbox, error)) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	keys, err := c.keys(s)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.ctx())
	defer cancel()
	progress := c.progressWithSteps("creating the sandbox; the first of its kind takes longer", s.FollowBuilds(ctx))
	made, err := ask(s, ctx, wire.Create{Name: name, Keys: keys})
	progress.stop()
	if err != nil {
		return err
	}
	printNotes(c, made.Notes...)
	return errors.Join(s.setCurrent(made.Name), printResult(c, made, made.Name))
}

func listCommand() command {
	return command{name: "ls", aliases: []string{"list"}, run: list,
		flags:   outputFlags("their names", switchFlag("removed", "", "list those that harness restore can bring back"), labelFlag()),
		summary: "list the sandboxes", about: "A star marks the current one. A fork's parent is the sandbox that it was forked from.\nENDS says when its ttl removes or pauses it.",
		examples: "harness ls\nharness ls --label run=42 -q\nharness ls --json\nharness ls --removed"}
}

func labelFlag() cli.Flag {
	return &cli.GenericFlag{Name: "label", Usage: "only those with the label `KEY[=VALUE]`; may be repeated", Value: new(repeated)}
}

func list(c *call) error {
	if c.Bool("removed") && c.IsSet("label") {
		return c.misuse("--label does not go with --removed")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	if c.Bool("removed") {
		return listRemoved(c, s)
	}
	sandboxes, err := s.Sandboxes(c.ctx(), c.all("label")...)
	if err != nil {
		return err
	}
	for _, box := range sandboxes {
		if box.Crash != nil && !c.Bool("json") && !c.Bool("quiet") {
			defer printNotes(c, box.Name+" crashed at "+box.Crash.At.Format(time.RFC3339)+", and lost its memory and processes; harness get "+box.Name+" says why")
		}
	}
	current, _ := c.sandbox("")
	all := sandboxes // a parent may lack the labels
	if c.IsSet("label") {
		if all, err = s.Sandboxes(c.ctx()); err != nil {
			return err
		}
	}
	heading := []string{"  NAME", "STATUS", "STATE", "BRANCH", "HEAD", "IMAGE", "MEMORY", "BACKEND", "AGE", "PARENT"}
	if slices.ContainsFunc(sandboxes, func(box wire.Sandbox) bool { return !box.ExpiresAt.IsZero() }) {
		heading = append(heading, "ENDS")
	}
	return printList(c, sandboxes, func(box wire.Sandbox) string { return box.Name }, table(sandboxes, heading, func(box wire.Sandbox) []string {
		return []string{marked(box.Name == current, box.Name), box.Status, box.State, box.Branch, shortID(box.Head), box.Image,
			humanize.IBytes(uint64(box.Memory)), box.Backend, formatAge(time.Since(box.CreatedAt)), parentOf(box, all), endOf(box)}[:len(heading)]
	}))
}

func endOf(box wire.Sandbox) string {
	if box.ExpiresAt.IsZero() {
		return ""
	}
	return box.OnTTL + " in " + formatAge(time.Until(box.ExpiresAt))
}

// parentOf marks a parent that is gone, as another sandbox may have its name.
func parentOf(box wire.Sandbox, all []wire.Sandbox) string {
	if box.Parent != "" && !slices.ContainsFunc(all, func(other wire.Sandbox) bool { return other.ID == box.ParentID }) {
		return box.Parent + " (removed)"
	}
	return box.Parent
}

func useCommand() command {
	return command{name: "use", args: "NAME", least: 1, most: 1, suggest: []suggester{sandboxNames},
		summary: "choose the current sandbox", about: "Commands act on it unless -s or HARNESS_SANDBOX names another.",
		examples: "harness use my-sandbox",
		run: func(c *call) error {
			s, box, err := c.describe()
			if err != nil {
				return err
			}
			return s.setCurrent(box.Name)
		}}
}

func currentCommand() command {
	return command{name: "current", summary: "print the name of the sandbox that commands act on", flags: outputFlags("its name"),
		about: "It fails if there is none, or if that one is gone.", examples: "harness current",
		run: func(c *call) error {
			_, box, err := c.describe()
			if err != nil {
				return err
			}
			return printResult(c, box, box.Name)
		}}
}

func (c *call) describe() (session, wire.Sandbox, error) {
	s, err := c.connectTo(c.arg(0))
	if err != nil {
		return s, wire.Sandbox{}, err
	}
	box, err := s.Sandbox(c.ctx(), s.sandbox)
	return s, box, err
}

func getCommand() command {
	return command{name: "get", args: "[NAME]", most: 1, run: get, suggest: []suggester{sandboxNames}, flags: outputFlags("its ID"),
		summary: "describe a sandbox", about: "Prints a key and its value on each line. Sizes are in bytes.",
		examples: "harness get\nharness get my-sandbox --json"}
}

func get(c *call) error {
	_, box, err := c.describe()
	if err != nil {
		return err
	}
	if c.Bool("json") || c.Bool("quiet") {
		return printResult(c, box, box.ID)
	}
	idle := "off"
	if box.IdleMS > 0 {
		idle = (time.Duration(box.IdleMS) * time.Millisecond).String()
	}
	return printText(func(out io.Writer) {
		for _, pair := range [][2]string{{"name", box.Name}, {"id", box.ID}, {"status", box.Status}, {"state", box.State},
			{"head", box.Head}, {"branch", box.Branch}, {"backend", box.Backend}, {"image", box.Image},
			{"cpus", fmt.Sprint(box.CPUs)}, {"memory", fmt.Sprint(box.Memory)}, {"disk", fmt.Sprint(box.Disk)},
			{"autocommit", onOrOff(box.Autocommit)}, {"idle", idle}, {"capabilities", strings.Join(box.Capabilities, ",")},
			{"created", box.CreatedAt.UTC().Format(time.RFC3339)}, {"error", box.Error}, {"crashed", box.Crash.String()},
			{"parent", box.Parent}} {
			fmt.Fprintln(out, pair[0], oneLine(cmp.Or(pair[1], "-")))
		}
		if !box.ExpiresAt.IsZero() {
			fmt.Fprintln(out, "expires", box.ExpiresAt.UTC().Format(time.RFC3339))
			fmt.Fprintln(out, "on_ttl", oneLine(box.OnTTL))
		}
		for _, key := range slices.Sorted(maps.Keys(box.Labels)) {
			fmt.Fprintln(out, "label", oneLine(key+"="+box.Labels[key]))
		}
	})
}
