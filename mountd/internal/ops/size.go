package ops

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// describeSize returns the parts of a size that differ from another, as in "2 CPUs and 1G of memory".
func describeSize(size, other sandbox.Size) string {
	parts := strings.FieldsFunc(strings.Join([]string{
		when(size.CPUs != other.CPUs, english.Plural(size.CPUs, "CPU", "CPUs")),
		when(size.Memory != other.Memory, sandbox.FormatSize(size.Memory)+" of memory"),
		when(size.Disk != other.Disk, "a disk of "+sandbox.FormatSize(size.Disk)),
	}, ","), func(r rune) bool { return r == ',' })
	return english.WordSeries(parts, "and")
}

func (c *call) size() sandbox.Size { return sandbox.SizeOf(c.sandbox.Info().Shape) }

// describeChange says what a set took, which found the sandbox at that size.
func (c *call) describeChange(before sandbox.Size, resized sandbox.Resized) wire.Changed {
	changed := wire.Changed{OK: true, Booted: resized.Booted, Saved: idText(resized.Saved)}
	now := describeSize(c.size(), before)
	if now == "" {
		return changed
	}
	has, saved := c.sandbox.Name()+" now has "+now, sandbox.Short(resized.Saved)
	switch {
	case resized.HasMemory:
		changed.Notes = []string{has + "; that took a boot, which ended its processes",
			fmt.Sprintf("they are saved in commit %s, and harness checkout - brings them back, at the old size", saved)}
	case resized.Booted:
		changed.Notes = []string{has + "; that took a boot, so none of its earlier processes is running",
			fmt.Sprintf("its disk is saved in commit %s, and harness checkout - brings that back, at the old size", saved)}
	case !resized.Saved.IsZero():
		changed.Notes = []string{has + ", and stays stopped; harness checkout - brings back the old size"}
	default:
		changed.Notes = []string{has + "; that took no boot"}
	}
	return changed
}

// noteSize tells of a command that has changed the size by the way.
func (c *call) noteSize(before sandbox.Size) {
	if now := describeSize(c.size(), before); now != "" {
		c.notes = append(c.notes, fmt.Sprintf("%s now has %s, as that commit had; it had %s", c.sandbox.Name(), now, describeSize(before, c.size())))
	}
}

// resizedKey is how a reader of ctl learns what a resize took.
func resizedKey() key {
	return key{name: "resized", public: true, show: ifSet(func(s *shown) string {
		saved := s.sandbox.BeforeResize()
		if saved == nil || s.caller.IsGuest() {
			return ""
		}
		return sandbox.Short(saved.ID) + " holds the earlier size" + when(!saved.DiskOnly(), " and the processes that the boot ended") + "; checkout - goes back there"
	})}
}
