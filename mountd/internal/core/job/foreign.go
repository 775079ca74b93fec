package job

import (
	"fmt"
	"math"
	"slices"

	"harness/cas"
	"harness/guest"
	"harness/mountd/internal/lazy"
)

const (
	// maxSavedBytes bounds what restoring one commit's jobs writes to the host.
	maxSavedBytes = 4 << 30
	maxOffset     = 1 << 60
)

// An ID names a folder of the host, and a name one of the tree.
var (
	idPattern   = lazy.Regexp(`^[A-Za-z0-9]{1,64}$`)
	namePattern = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)
)

// CheckSaved refuses jobs from another host that Restore must not be given.
func CheckSaved(all []Saved, trees map[string]cas.Root, validSize func(guest.Size) bool) error {
	if len(all) > 2*maxOpen+keptEnded {
		return fmt.Errorf("it has %d jobs", len(all))
	}
	ids := map[string]bool{}
	var total int64
	for _, saved := range all {
		r := saved.Record
		if !idPattern().MatchString(r.ID) || !namePattern().MatchString(r.Name) || ids[r.ID] {
			return fmt.Errorf("a job has the ID %.80q and the name %.80q", r.ID, r.Name)
		}
		ids[r.ID] = true
		if !r.valid(validSize) {
			return fmt.Errorf("the record of job %s is malformed", r.Name)
		}
		for file, kept := range map[string]span{"stdout": saved.Stdout, "stderr": saved.Stderr} {
			size := trees[treeName(r.ID, file)].Size
			if kept.Start < 0 || kept.Start > kept.End || kept.End > maxOffset || kept.End-kept.Start > OutputLimit || size != min(kept.End, OutputLimit) {
				return fmt.Errorf("the %s of job %s is not of the size that its record gives", file, r.Name)
			}
			total += size
		}
		for _, input := range Inputs() {
			size := trees[treeName(r.ID, string(input))].Size
			if size > input.Limit() {
				return fmt.Errorf("the %s of job %s has %d bytes", input, r.Name, size)
			}
			total += size
		}
	}
	if total > maxSavedBytes {
		return fmt.Errorf("its jobs' files have %d bytes, and the limit is %d", total, int64(maxSavedBytes))
	}
	return nil
}

func (r record) valid(validSize func(guest.Size) bool) bool {
	badResize := func(r resize) bool { return r.Offset < 0 || r.Offset > maxOffset || !validSize(r.Size) }
	return slices.Contains([]Phase{Running, Exited, Signaled, TimedOut, Lost, Failed}, r.Status.Phase) &&
		(r.Options.Process == nil || len(r.Options.Process.Tag) <= MaxTag) && r.PID >= 0 && r.PID <= math.MaxUint32 &&
		len(r.GuestID) <= 256 && r.Earlier >= 0 && r.Earlier <= maxOffset && r.Options.Timeout >= 0 &&
		(r.ID != terminalID || len(r.Resizes) > 0) && len(r.Resizes) <= 2*keptResizes && !slices.ContainsFunc(r.Resizes, badResize)
}
