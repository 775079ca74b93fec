package checkup

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A report is written a line at a time, so that it shows progress.
type report struct {
	out io.Writer
	// censor makes an error's text fit to publish.
	censor func(string) string
}

func (r report) line(what, text string) {
	fmt.Fprintf(r.out, "%-18s %s\n", what, strings.ReplaceAll(text, "\n", fmt.Sprintf("\n%-19s", "")))
}

// samples are the times of one step.
type samples []time.Duration

func (s *samples) add(step func() error) error {
	began := time.Now()
	err := step()
	*s = append(*s, time.Since(began))
	return err
}

func (s samples) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

type row struct {
	backend, step string
	ours, stock   samples // a back end may have no stock
}

func (r report) table(rows []row) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(r.out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\nback end\tstep\t%10s\t%10s\t%s\n", "harness", "VMM's own", "times faster")
	for _, row := range rows {
		stock, ratio := "-", "-"
		if len(row.stock) > 0 {
			stock, ratio = milliseconds(row.stock.median()), fmt.Sprintf("%.1f", row.stock.median().Seconds()/row.ours.median().Seconds())
		}
		fmt.Fprintf(table, "%s\t%s\t%10s\t%10s\t%12s\n", row.backend, row.step, milliseconds(row.ours.median()), stock, ratio)
	}
	_ = table.Flush()
	fmt.Fprintf(r.out, `
The guest has %d MiB, and holds %d MiB of random data. Times are medians of %d, but for the one boot, in which
harness also saves a template. A commit follows a small command; the other steps last until a command has exited.
The VMM's own is a full snapshot to a file, and a restore of that in a new process.

`, guestMemory>>20, memoryData>>20, rounds)
}

func milliseconds(d time.Duration) string {
	return fmt.Sprintf("%d ms", d.Round(time.Millisecond).Milliseconds())
}
