package soak

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// A player keeps no more than this, so that a round costs the same all along.
const (
	mostCommits  = 6
	mostBranches = 3
)

// A move is one thing that a client does, and what that means for the model.
type move struct {
	text  string
	box   string
	files []string // that it leaves in any state, if it is cut short
	do    func() error
	apply func(model)
}

// nextMove chooses one that is legal, so that any refusal is a failure.
func (p *player) nextMove() move {
	name := pick(p.dice, sorted(p.model))
	b, v := p.model[name], p.anyView(p.dice)
	moves := []func(view, string, *box) move{p.write, p.write, p.writeAndSync, p.writeAndSync, p.writeInGuest, p.writeTogether,
		p.remove, p.remember, p.remember, p.checkout, p.checkout, p.branch, p.pause, p.collect, p.drop}
	if len(b.commits) < mostCommits {
		moves = append(moves, p.commit, p.commit, p.commit, p.commit)
	} else {
		moves = append(moves, p.drop, p.drop, p.drop)
	}
	if b.left != nil {
		moves = append(moves, p.undo, p.undo)
	}
	if len(p.model) == 1 {
		moves = append(moves, p.fork)
	} else {
		moves = append(moves, p.borrow, p.borrow, p.destroy, p.destroy, p.destroy, p.destroy)
	}
	m := pick(p.dice, moves)(v, name, b)
	m.box, m.text = name, fmt.Sprintf("%s, by the %s: %s", name, v, m.text)
	return m
}

func order(v view, name, line string, apply func(*box)) move {
	return move{text: line, do: func() error { return v.ctl(name, line) }, apply: func(m model) { apply(m[name]) }}
}

func script(v view, name, text string, apply func(*box)) move {
	return move{text: text,
		do:    func() error { _, err := v.run(name, text); return err },
		apply: func(m model) { m[name].paused = false; apply(m[name]) }}
}

func (p *player) newFile() (name string, data []byte) {
	return pick(p.dice, fileNames()), noise(p.dice, p.dice.IntN(1<<p.dice.IntN(17)))
}

func (p *player) write(v view, name string, _ *box) move {
	file, data := p.newFile()
	return move{text: "write " + file, files: []string{file},
		do:    func() error { return v.write(name, file, data) },
		apply: func(m model) { m[name].paused = false; m[name].put(file, digest(data)) }}
}

func (p *player) writeAndSync(_ view, name string, _ *box) move {
	file, data := p.newFile()
	return move{text: "write and fsync " + file, files: []string{file},
		do: func() error { return tree{p.daemon}.writeAndSync(name, file, data) },
		apply: func(m model) {
			m[name].paused = false
			m[name].put(file, digest(data))
			delete(m[name].unsynced, file)
		}}
}

func (p *player) writeInGuest(v view, name string, _ *box) move {
	file, word := pick(p.dice, fileNames()), p.unique("text")
	m := script(v, name, fmt.Sprintf("echo %s >%s && sync %[2]s .", word, file), func(b *box) {
		b.put(file, digest([]byte(word+"\n")))
		delete(b.unsynced, file)
	})
	m.files = []string{file}
	return m
}

// writeTogether has three more clients write a file each, at once.
func (p *player) writeTogether(_ view, name string, _ *box) move {
	var writes []func() error
	written := map[string]string{}
	for _, i := range p.dice.Perm(len(fileNames()))[:3] {
		file, v := fileNames()[i], p.anyView(p.dice)
		_, data := p.newFile()
		writes, written[file] = append(writes, func() error { return v.write(name, file, data) }), digest(data)
	}
	return move{text: fmt.Sprint("write ", sorted(written)), files: sorted(written),
		do: func() error { return together(writes...) },
		apply: func(m model) {
			m[name].paused = false
			for file, digest := range written {
				m[name].put(file, digest)
			}
		}}
}

func together(calls ...func() error) error {
	var group sync.WaitGroup
	errs := make([]error, len(calls))
	for i, call := range calls {
		group.Go(func() { errs[i] = call() })
	}
	group.Wait()
	return errors.Join(errs...)
}

func (p *player) remove(v view, name string, _ *box) move {
	file := pick(p.dice, fileNames())
	m := script(v, name, "rm -f "+file, func(b *box) { b.put(file, "") })
	m.files = []string{file}
	return m
}

// remember puts a value in /run, which is memory alone.
func (p *player) remember(v view, name string, _ *box) move {
	value := p.unique("value")
	return script(v, name, fmt.Sprintf("echo %s 1<>/run/value", value), func(b *box) { b.value, b.forgetful = value, false })
}

func (p *player) commit(v view, name string, _ *box) move {
	message := p.unique("commit")
	return order(v, name, "commit "+message, func(b *box) { b.commit(message) })
}

func (p *player) checkout(v view, name string, b *box) move {
	message, branch := pick(p.dice, sorted(b.commits)), ""
	ref := p.ids[message]
	if p.dice.IntN(3) > 0 {
		branch = pick(p.dice, sorted(b.branches))
		message, ref = b.branches[branch], branch
	}
	if p.dice.IntN(3) == 0 {
		return order(v, name, "checkout -f "+ref, func(b *box) { b.moveTo(message, branch) })
	}
	return order(v, name, "checkout "+ref, func(b *box) {
		left := position{b.snapshot().machine, b.head, b.branch}
		b.moveTo(message, branch)
		b.left = &left
	})
}

func (p *player) undo(v view, name string, b *box) move {
	left := *b.left
	return order(v, name, "checkout -", func(b *box) {
		b.position, b.left, b.paused = position{left.clone(), left.head, left.branch}, nil, false
	})
}

func (p *player) branch(v view, name string, b *box) move {
	if old := pick(p.dice, sorted(b.branches)); len(b.branches) >= mostBranches && old != b.branch {
		return order(v, name, "branch -d "+old, func(b *box) { delete(b.branches, old); b.left = nil })
	} else if len(b.branches) >= mostBranches {
		return p.drop(v, name, b)
	}
	branch, message := p.unique("branch"), pick(p.dice, sorted(b.commits))
	if p.dice.IntN(2) == 0 {
		return order(v, name, "checkout -b "+branch, func(b *box) { b.branches[branch], b.branch, b.left = b.head, branch, nil })
	}
	return order(v, name, "branch "+branch+" "+p.ids[message], func(b *box) { b.branches[branch] = message })
}

func (p *player) drop(v view, name string, b *box) move {
	held := append(slices.Collect(maps.Values(b.branches)), b.head)
	loose := slices.DeleteFunc(sorted(b.commits), func(message string) bool { return slices.Contains(held, message) })
	if len(loose) == 0 {
		return p.commit(v, name, b)
	}
	message := pick(p.dice, loose)
	return order(v, name, "drop "+p.ids[message], func(b *box) { delete(b.commits, message); b.left = nil })
}

func (p *player) pause(v view, name string, _ *box) move {
	return order(v, name, "pause", func(b *box) { b.paused = true; clear(b.unsynced) })
}

func (p *player) collect(v view, _ string, _ *box) move { return order(v, "", "gc", func(*box) {}) }

// fork makes one, or a batch, of which no fault may leave a part.
func (p *player) fork(v view, name string, b *box) move {
	child := p.unique("box")
	children, line := []string{child}, "fork "+child
	if p.dice.IntN(2) == 0 {
		children, line = []string{child + "-1", child + "-2"}, "fork -n 2 "+child
	}
	message := "fork " + strings.Join(children, " to ") + " from " + name
	now := p.dice.IntN(2) == 0
	if !now {
		message = pick(p.dice, sorted(b.commits))
		line += " " + p.ids[message]
	}
	return move{text: line, do: func() error { return v.ctl(name, line) }, apply: func(m model) {
		origin := m[name].commits[message]
		if now {
			origin = m[name].snapshot()
		}
		for _, child := range children {
			m[child] = &box{commits: map[string]commit{}, branches: map[string]string{"main": message}}
			m[child].borrow(m[name], message, origin)
			m[child].moveTo(message, "main")
		}
	}}
}

// borrow checks out the head of another of the player's sandboxes.
func (p *player) borrow(v view, name string, _ *box) move {
	other := slices.DeleteFunc(sorted(p.model), func(other string) bool { return other == name })[0]
	line := "checkout " + other + "@HEAD"
	return move{text: line, do: func() error { return v.ctl(name, line) }, apply: func(m model) {
		from := m[other]
		m[name].borrow(from, from.head, from.commits[from.head])
		m[name].moveTo(from.head, "")
	}}
}

func (p *player) destroy(v view, name string, _ *box) move {
	return move{text: "rm", do: func() error { return v.ctl("", "rm "+name) }, apply: func(m model) { delete(m, name) }}
}
