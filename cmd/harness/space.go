package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"harness/mountd/wire"
)

func gcCommand() command {
	return command{name: "gc", summary: "delete for good what was removed or dropped, and give back its space", run: gc,
		flags: quietFlags(switchFlag("dry-run", "n", "only list what would go")),
		about: `After it, restore and undrop can bring back nothing, in any sandbox.
The daemon collects by itself too, but waits the 7 days unless the disk is short.
Sandboxes keep running meanwhile.`,
		examples: "harness gc -n\nharness gc"}
}

func gc(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return previewGC(c, s)
	}
	progress := c.progress("collecting")
	collected, err := s.GC(c.ctx())
	progress.stop()
	if err != nil {
		return err
	}
	if names := mapped(collected.Sandboxes, func(r wire.Removed) string { return r.Name }); len(names) > 0 {
		printNotes(c, fmt.Sprintf("deleted %s for good: %s", english.Plural(len(names), "removed sandbox", ""), strings.Join(names, ", ")))
	}
	if collected.Commits > 0 {
		printNotes(c, fmt.Sprintf("deleted %s for good", english.Plural(collected.Commits, "dropped commit", "")))
	}
	printNotes(c, fmt.Sprintf("freed %s of the store", humanize.IBytes(uint64(collected.Freed))))
	return nil
}

// previewGC prints the lines of df that gc gives back.
func previewGC(c *call, s session) error {
	used, err := s.Space(c.ctx())
	if err != nil {
		return err
	}
	return printParts(slices.DeleteFunc(used.Parts, func(part wire.Portion) bool {
		return part.Kind != "dropped" && part.Kind != "removed" && part.Kind != "garbage"
	}))
}

func spaceCommand() command {
	return command{name: "df", summary: "show what takes the disk space", flags: outputFlags("nothing but the total, in bytes"), run: space,
		about:    "No byte is in two lines. harness gc gives back the dropped, the removed and the garbage.",
		examples: "harness df\nharness df --json"}
}

func space(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	progress := c.progress("measuring")
	used, err := s.Space(c.ctx())
	progress.stop()
	if err != nil {
		return err
	}
	if c.Bool("json") || c.Bool("quiet") {
		return printResult(c, used, fmt.Sprint(used.Total))
	}
	return printParts(append(used.Parts, wire.Portion{Kind: "total", Bytes: used.Total}, wire.Portion{Kind: "free", Bytes: used.Free}))
}

func printParts(parts []wire.Portion) error {
	meanings := map[string]string{"shared": "held by several sandboxes", "templates": "booted images, which sandboxes share",
		"built": "held by several built images", "steps": "the cache of builds",
		"removed": "held by several removed sandboxes", "garbage": "held by nothing", "overhead": "the store's index, journal and reserve",
		"other": "the rest of the home", "images": "the cache of kernels and images", "free": "on the home's disk"}
	return printText(table(parts, []string{"KIND", "SIZE", "WHAT"}, func(part wire.Portion) []string {
		return []string{part.Kind, humanize.IBytes(uint64(part.Bytes)), cmp.Or(part.Name, meanings[part.Kind])}
	}))
}
