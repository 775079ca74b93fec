package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"harness/mountd/wire"
)

func gcCommand() command {
	return command{name: "gc", summary: "delete for good what was removed or dropped, and give back its space", flags: quietFlags(), run: gc,
		about: `After it, restore and undrop can bring back nothing; harness df shows what would go.
The daemon collects by itself too, but waits the 7 days unless the disk is short.
Sandboxes keep running meanwhile.`,
		examples: "harness prune && harness gc"}
}

func gc(c *call) error {
	s, err := c.connect()
	if err != nil {
		return err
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
	meanings := map[string]string{"shared": "held by several sandboxes", "templates": "booted images, which sandboxes share",
		"removed": "held by several removed sandboxes", "garbage": "held by nothing", "overhead": "the store's index, journal and reserve",
		"other": "the rest of the home", "images": "the cache of kernels and images", "free": "on the home's disk"}
	parts := append(used.Parts, wire.Portion{Kind: "total", Bytes: used.Total}, wire.Portion{Kind: "free", Bytes: used.Free})
	return printText(table(parts, []string{"KIND", "SIZE", "WHAT"}, func(part wire.Portion) []string {
		return []string{part.Kind, humanize.IBytes(uint64(part.Bytes)), cmp.Or(part.Name, meanings[part.Kind])}
	}))
}
