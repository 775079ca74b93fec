package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"harness/mountd/wire"
)

const (
	firstTopInterval = 500 * time.Millisecond
	topInterval      = 2 * time.Second
)

func topCommand() command {
	return command{name: "top", args: "[NAME] [OPTION…]", most: 1, run: top, suggest: getCommand().suggest,
		summary: "show what each sandbox takes: CPU, memory, disk and traffic",
		about: `The busiest come first, and 100% is one whole processor. On a terminal it goes on
until you press Ctrl-C. It wakes no paused sandbox. SHARED is the part of MEMORY
that forks may share, and WRITTEN is what the host holds for uncommitted writes.`,
		examples: "harness top\nharness top --once --label run=42\nharness top box --json",
		flags:    outputFlags("their names", switchFlag("once", "", "print one table, and end"), labelFlag())}
}

func top(c *call) error {
	if len(c.args) > 0 && c.IsSet("label") {
		return c.misuse("give a name or --label, not both")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	measure := func() ([]wire.Stats, error) {
		if len(c.args) == 0 {
			return s.Top(c.ctx(), c.all("label")...)
		}
		one, err := s.Stats(c.ctx(), c.arg(0))
		return []wire.Stats{one}, err
	}
	live := isTerminal(os.Stdout) && !c.Bool("once") && !c.Bool("json") && !c.Bool("quiet")
	all, err := measure()
	for wait := firstTopInterval; err == nil; wait = topInterval {
		select {
		case <-time.After(wait):
		case <-c.ctx().Done():
			if live {
				return nil
			}
		}
		before := all
		if all, err = measure(); err != nil {
			break
		}
		rankByLoad(all, before)
		if !live {
			return printList(c, all, func(s wire.Stats) string { return s.Name }, topTable(all))
		}
		err = redraw(topTable(all))
	}
	return err
}

// rankByLoad takes each load since before, whoever else has looked meanwhile.
func rankByLoad(all, before []wire.Stats) {
	earlier := map[string]wire.Stats{}
	for _, s := range before {
		earlier[s.ID] = s
	}
	for i, s := range all {
		if was, ok := earlier[s.ID]; ok && s.Time.After(was.Time) {
			all[i].CPUPercent = math.Round(1000*max(0, s.CPUSeconds-was.CPUSeconds)/s.Time.Sub(was.Time).Seconds()) / 10
		}
	}
	slices.SortStableFunc(all, func(a, b wire.Stats) int {
		return cmp.Or(cmp.Compare(b.CPUPercent, a.CPUPercent), cmp.Compare(b.MemoryUsed, a.MemoryUsed))
	})
}

func topTable(all []wire.Stats) func(io.Writer) {
	size := func(bytes int64) string { return strings.ReplaceAll(humanize.IBytes(uint64(bytes)), " ", "") }
	return table(all, []string{"NAME", "STATE", "CPU", "TIME", "MEMORY", "SHARED", "DISK", "WRITTEN", "RECEIVED", "SENT"}, func(s wire.Stats) []string {
		return []string{s.Name, s.State, fmt.Sprintf("%.0f%%", s.CPUPercent), (time.Duration(s.CPUSeconds) * time.Second).String(),
			size(s.MemoryUsed), size(s.MemoryShared), size(s.DiskUsed), size(s.DiskWritten), size(s.Received), size(s.Sent)}
	})
}

// redraw replaces the terminal's text with as many lines as fit.
func redraw(write func(io.Writer)) error {
	var text strings.Builder
	write(&text)
	lines := slices.Collect(strings.Lines(text.String()))
	if width, height, err := term.GetSize(int(os.Stdout.Fd())); err == nil && height > 2 {
		if shown := height - 2; len(lines) > height-1 {
			lines = append(lines[:shown], fmt.Sprintf("and %d more\n", len(lines)-shown))
		}
		for i, line := range lines {
			lines[i] = ansi.Truncate(strings.TrimSuffix(line, "\n"), width, "") + "\n"
		}
	}
	_, err := fmt.Print(ansi.CursorHomePosition, ansi.EraseScreenBelow, strings.Join(lines, ""))
	return err
}
