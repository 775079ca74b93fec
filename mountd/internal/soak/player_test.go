package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
)

// A player is one client, with sandboxes of its own and a model of them.
type player struct {
	*daemon
	name   string
	dice   *rand.Rand
	serial int
	diary  []string

	model model
	// outcomes are what a fault may have left, until recover has seen which.
	outcomes []model
	ids      map[string]string // of commits, by message
	restored map[string]bool   // commits that have been checked out and compared

	moves, commits int // that were acknowledged
}

type team []*player

func newTeam(d *daemon, size int) (players team) {
	for i := range size {
		name := string(rune('a' + i))
		players = append(players, &player{daemon: d, name: name, dice: dice(d.t, name), ids: map[string]string{}, restored: map[string]bool{}})
	}
	return players
}

// each has all the players do something at once, and ends the test if one fails.
func (players team) each(do func(*player) error) {
	t := players[0].t
	t.Helper()
	must(t, players.try(do))
}

func (players team) try(do func(*player) error) error {
	var calls []func() error
	for _, p := range players {
		calls = append(calls, func() error {
			if err := do(p); err != nil {
				return fmt.Errorf("%w\nafter:\n\t%s", err, strings.Join(p.diary[max(0, len(p.diary)-25):], "\n\t"))
			}
			return nil
		})
	}
	return together(calls...)
}

func (players team) String() string {
	var moves, commits, restored int
	for _, p := range players {
		moves, commits, restored = moves+p.moves, commits+p.commits, restored+len(p.restored)
	}
	return fmt.Sprintf("%d clients made %d moves and %d commits, and restored %d", len(players), moves, commits, restored)
}

// unique returns a word that no other has been. Those of one kind have one length.
func (p *player) unique(kind string) string {
	p.serial++
	return fmt.Sprintf("%s-%s-%06d", p.name, kind, p.serial)
}

// begin starts over, with one new sandbox.
func (p *player) begin() error {
	name := p.unique("box")
	first := "create " + name
	p.model = model{name: {position{newMachine(), first, "main"}, map[string]commit{first: {machine: newMachine()}},
		map[string]string{"main": first}, false, nil}}
	if err := (api{p.daemon}).ctl("", first+" "+shape); err != nil {
		return err
	}
	if err := p.compareHistory(); err != nil {
		return err
	}
	return p.make(p.remember(api{p.daemon}, name, nil))
}

func (p *player) make(m move) error {
	p.diary = append(p.diary, m.text)
	if err := m.do(); err != nil {
		return err
	}
	p.acknowledge(m)
	return p.compareHistory()
}

func (p *player) acknowledge(m move) {
	m.apply(p.model)
	if p.moves++; strings.Contains(m.text, ": commit ") {
		p.commits++
	}
}

// A fault is announced just before it strikes.
type fault struct {
	answers atomic.Int64 // to moves, so far
	struck  atomic.Bool
	kills   bool // machines die
	// sparesDaemon says that a move may yet succeed, on a machine that has booted.
	sparesDaemon bool
	// excuses says whether an error may come of it; nil allows any.
	excuses func(error) bool
}

// playUntil makes moves until the fault has struck, and notes what it may have left.
func (p *player) playUntil(f *fault) error {
	for {
		m := p.nextMove()
		p.diary = append(p.diary, m.text)
		err := m.do()
		f.answers.Add(1)
		if !f.struck.Load() && err != nil {
			return err
		}
		if f.struck.Load() {
			p.diary = append(p.diary, fmt.Sprint("the fault has struck, and the answer was: ", err))
			if err != nil && f.excuses != nil && !f.excuses(err) {
				return err
			}
			p.suffer(f, m, err == nil)
			return nil
		}
		p.acknowledge(m)
		if err := p.compareHistory(); f.struck.Load() {
			p.diary = append(p.diary, "the fault has struck")
			p.suffer(f, move{apply: func(model) {}}, true)
			return nil
		} else if err != nil {
			return err
		}
	}
}

// suffer holds the daemon to a move that it acknowledged. Any other happened
// wholly or not at all, but for the files that it was writing.
func (p *player) suffer(f *fault, m move, acknowledged bool) {
	if f.sparesDaemon {
		p.model = p.model.crashed()
	}
	before := p.model.clone()
	if acknowledged {
		p.acknowledge(m)
		p.outcomes = []model{p.model}
	} else {
		m.apply(p.model)
		if after := p.model[m.box]; after != nil && !after.paused {
			before[m.box].paused = false // it may have got as far as waking it
		}
		p.outcomes = []model{before, p.model}
		for _, outcome := range p.outcomes {
			for _, file := range m.files {
				outcome[m.box].unknown[file], outcome[m.box].unsynced[file] = true, true
			}
		}
	}
	for i := range p.outcomes {
		if f.kills {
			p.outcomes[i] = p.outcomes[i].crashed()
		}
	}
}

// recover finds which outcome the daemon has, and then holds it to every commit.
func (p *player) recover() error {
	history, err := p.seeHistory()
	if err != nil {
		return err
	}
	seen, crashed := map[string]machine{}, map[string]bool{}
	for _, name := range sorted(history) {
		if seen[name], crashed[name], err = p.seeSurvivor(name); err != nil {
			return err
		}
	}
	var misfits error
	for _, outcome := range p.outcomes {
		misfit := outcome.fits(history, seen)
		if misfit == nil {
			p.model = outcome
			return p.carryOn(seen, crashed)
		}
		misfits = errors.Join(misfits, misfit)
	}
	return fmt.Errorf("the fault left what no outcome allows:\n%w", misfits)
}

func (m model) fits(history model, seen map[string]machine) error {
	if m.history() != history.history() {
		return fmt.Errorf("the daemon has%s\nand should have%s", history.history(), m.history())
	}
	for name, found := range seen {
		if err := m[name].allows(found); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (p *player) carryOn(seen map[string]machine, crashed map[string]bool) error {
	for name, b := range p.model {
		b.files, b.value, b.forgetful, b.paused, b.left = seen[name].files, seen[name].value, false, false, nil
		if clear(b.unknown); crashed[name] {
			b.moveTo(b.head, b.branch)
		}
	}
	if err := p.compareCommits(); err != nil {
		return err
	}
	for _, name := range sorted(p.model) {
		if p.model[name].value == "" {
			if err := p.make(p.remember(api{p.daemon}, name, nil)); err != nil {
				return err
			}
		}
	}
	return nil
}

// playAlone makes moves with no fault, and compares as it goes.
func (p *player) playAlone(moves int) error {
	err := p.begin()
	for i := 1; i <= moves && err == nil; i++ {
		if err = p.make(p.nextMove()); err == nil && p.dice.IntN(3) == 0 {
			err = p.compareMachine(pick(p.dice, sorted(p.model)))
		}
		if err == nil && i%20 == 0 {
			err = p.compareCommits()
		}
	}
	return err
}

func testModel(t *testing.T, d *daemon) {
	d.start()
	rest := d.atRest()
	players := newTeam(d, rounds(2, 4))
	players.each(func(p *player) error { return p.playAlone(rounds(20, 100)) })
	d.tell("", "check")
	d.hasLoggedNoError()
	d.leaksNothing(rest)
	d.stop()
	t.Log(players)
}
