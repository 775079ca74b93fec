package sandbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"harness/cas"
)

const (
	// reflogNotes starts the name of a note, which goes on with a serial number.
	reflogNotes = "reflog/"
	// The reflog has at least this many changes, and beyond that those of Host.KeepRemoved.
	leastReflog = 1000
	maxReflog   = 20_000
	// maxReflogTrim bounds what one change deletes of it.
	maxReflogTrim = 4
	// maxMoves bounds a note, as a clone or a pull may bring thousands of branches.
	maxMoves = 256
)

// A RefMove is a line of the reflog: head or a branch went from one commit to another.
type RefMove struct {
	Time time.Time `json:"-"`
	Ref  string    `json:"ref"` // HEAD, or a branch's name
	// Action is create, commit, checkout, branch (for a new one), move or delete; or
	// save, with no Ref, for the automatic commit of what a checkout left.
	Action string   `json:"action"`
	From   cas.Hash `json:"from,omitzero"`
	To     cas.Hash `json:"to,omitzero"`
}

// A reflogNote is what one change moved.
type reflogNote struct {
	serial uint64
	Time   time.Time `json:"time"`
	Moves  []RefMove `json:"moves"`
	// ByGuest puts it first in line to go, so that no guest can push out its owner's.
	ByGuest bool `json:"by_guest,omitempty"`
}

func (n reflogNote) name() string { return fmt.Sprintf("%s%020d", reflogNotes, n.serial) }

// readReflog returns the notes oldest first. One that it can't read has no moves.
func readReflog(repo cas.Repo) (notes []reflogNote) {
	for _, name := range slices.Sorted(maps.Keys(repo.Notes)) {
		digits, ours := strings.CutPrefix(name, reflogNotes)
		if serial, err := strconv.ParseUint(digits, 10, 64); ours && err == nil {
			note := reflogNote{serial: serial}
			_ = json.Unmarshal(repo.Notes[name], &note)
			notes = append(notes, note)
		}
	}
	return notes
}

// Reflog returns where head and the branches have been, newest first.
func (s *Sandbox) Reflog() (moves []RefMove) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, note := range slices.Backward(s.reflog) {
		for _, move := range note.Moves {
			move.Time = note.Time
			moves = append(moves, move)
		}
	}
	return moves
}

// moves says what the change does to head and the branches.
func (c *change) moves() (moves []RefMove) {
	s := c.s
	action := func(from, to cas.Hash, otherwise string) string {
		switch {
		case s.record.Head.IsZero() || s.record.Unprovisioned:
			return "create"
		case to.IsZero():
			return "delete"
		case from.IsZero():
			return "branch"
		case to == c.advanced:
			return "commit"
		}
		return otherwise
	}
	if from, to := s.record.Head, c.record.Head; from != to {
		moves = append(moves, RefMove{Ref: head, Action: action(from, to, "checkout"), From: from, To: to})
	}
	for _, commit := range c.kept {
		if slices.Contains(c.record.Automatic, commit.ID) {
			moves = append(moves, RefMove{Action: "save", To: commit.ID})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.refs)) {
		if from, to := s.refs[name], c.refs[name]; from != to {
			moves = append(moves, RefMove{Ref: name, Action: action(from, to, "move"), From: from, To: to})
		}
	}
	return moves
}

// writeReflog puts the change's moves in its transaction, and returns the reflog as it will then be.
func (c *change) writeReflog(now time.Time) ([]reflogNote, error) {
	s, note := c.s, reflogNote{Time: now, Moves: c.moves(), ByGuest: c.actor.confined()}
	if len(note.Moves) == 0 || c.record.Unprovisioned {
		return s.reflog, nil
	}
	if len(s.reflog) > 0 {
		note.serial = s.reflog[len(s.reflog)-1].serial + 1
	}
	note.Moves = note.Moves[:min(len(note.Moves), maxMoves)]
	value, err := json.Marshal(note)
	c.tx.SetNote(s.repo(), note.name(), value)
	notes := append(s.reflog, note)
	for range maxReflogTrim {
		at := 0
		if expired := len(notes) > leastReflog && now.Sub(notes[0].Time) >= s.host.KeepRemoved; !expired {
			if len(notes) <= maxReflog {
				break
			}
			at = max(0, slices.IndexFunc(notes[:len(notes)-1], func(n reflogNote) bool { return n.ByGuest }))
		}
		c.tx.DeleteNote(s.repo(), notes[at].name())
		notes = slices.Concat(notes[:at], notes[at+1:])
	}
	return notes, err
}
