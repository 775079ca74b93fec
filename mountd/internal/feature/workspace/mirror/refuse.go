package mirror

import (
	"crypto/sha256"
	"syscall"

	"harness/fs"
)

// checkBranch refuses to mix the work on one branch into another.
func (at *site) checkBranch(was string) error {
	switch now := at.project.branch(); {
	case was == "" || now == was:
		return nil
	case now == "":
		return fs.Errorf(syscall.EBUSY, "%q was a git repository at the last sync, and is none now; put the project back, or look with -n and then give -f", at.host.path)
	default:
		return fs.Errorf(syscall.EBUSY, "%q was on %s at the last sync, and is on %s now; switch back, or give -f to go on there", at.host.path, was, now)
	}
}

// checkLosses refuses to delete most of the project on either side. The host has
// the given number of files.
func (p *plan) checkLosses(hostFiles int) error {
	guestFiles := hostFiles
	for _, s := range p.steps {
		guestFiles += count(s.guest.hasContent()) - count(s.host.hasContent())
	}
	// Files that the guest itself had brought, before a checkout, are no loss.
	takenBack := func(e edit) bool {
		since := p.byPath[e.Path].since
		return len(since) > 0 && !since[0].From.exists() && !since[0].replayed && !since[0].entry.Undoes
	}
	if lost, most := losesMost(p.hostEdits(), hostFiles, takenBack); most {
		return fs.Errorf(syscall.EBUSY, "the sync would delete or empty %d of the %d files in %q; look with sync -n, and give -f if that is meant",
			lost, hostFiles, p.host.path)
	}
	if lost, most := losesMost(p.guestEdits(), guestFiles, func(edit) bool { return false }); most {
		return fs.Errorf(syscall.EBUSY, "the sync would delete or empty %d of the guest's %d files, as %q has lost them; look with sync -n, and give -f if that is meant",
			lost, guestFiles, p.host.path)
	}
	return nil
}

// losesMost counts the files that are deleted or emptied, and not just moved.
func losesMost(edits []edit, files int, harmless func(edit) bool) (lost int, most bool) {
	const few = 3
	arrived, added := map[[sha256.Size]byte]int{}, 0
	for _, e := range edits {
		if e.To.hasContent() && !e.From.hasContent() {
			arrived[e.To.Sum]++
			added++
		}
	}
	for _, e := range edits {
		emptied := e.From.Size > 0 && e.To.Size == 0
		switch {
		case !e.From.hasContent() || e.To.hasContent() && !emptied || harmless(e):
		case arrived[e.From.Sum] > 0:
			arrived[e.From.Sum]--
		default:
			lost++
		}
	}
	return lost, 2*lost > files && (lost >= few || lost == files+added)
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}
