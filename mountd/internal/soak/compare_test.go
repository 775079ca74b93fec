package soak

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"harness/mountd/wire"
)

// seeHistory returns what the daemon has of the player's sandboxes, with no machines.
func (p *player) seeHistory() (model, error) {
	all, err := get[[]sandbox](p.daemon, "/sandboxes")
	seen := model{}
	for _, s := range all {
		if err == nil && strings.HasPrefix(s.Name, p.name+"-") {
			seen[s.Name], err = p.seeBox(s)
		}
	}
	return seen, err
}

func (p *player) seeBox(s sandbox) (*box, error) {
	commits, commitsErr := get[[]wire.Snapshot](p.daemon, "/sandboxes/"+s.Name+"/snapshots")
	branches, branchesErr := get[[]wire.Branch](p.daemon, "/sandboxes/"+s.Name+"/branches")
	b, messages := &box{commits: map[string]commit{}, branches: map[string]string{}}, map[string]string{}
	for _, c := range commits {
		if c.Automatic {
			continue
		}
		if id, known := p.ids[c.Message]; known && id != c.ID {
			return nil, fmt.Errorf("%q was %s, and now is %s", c.Message, id, c.ID)
		}
		p.ids[c.Message], messages[c.ID], b.commits[c.Message] = c.ID, c.Message, commit{}
	}
	for _, branch := range branches {
		b.branches[branch.Name] = messages[branch.SnapshotID]
	}
	b.head, b.branch = messages[s.Head], s.Branch
	return b, errors.Join(commitsErr, branchesErr)
}

func (p *player) compareHistory() error {
	history, err := p.seeHistory()
	if err != nil {
		return err
	}
	return p.model.fits(history, nil)
}

// seeMachine asks the guest. Now and then it empties its cache first, which
// would hide a disk that does not go with the memory.
func (p *player) seeMachine(name string) (machine, error) {
	text := `read value </run/value; echo "$value value"; sha256sum f? </dev/null; true`
	if p.dice.IntN(3) == 0 {
		text = "sync; dmesg | grep -q gVisor || echo 1 >/proc/sys/vm/drop_caches; " + text
	}
	out, err := api{p.daemon}.run(name, text)
	found := newMachine()
	for line := range strings.Lines(out) {
		first, last, _ := strings.Cut(line, " ")
		if last = strings.TrimSpace(last); last == "value" {
			found.value = first
		} else {
			found.files[last] = first
		}
	}
	return found, err
}

func (p *player) compareMachine(name string) error {
	found, err := p.seeMachine(name)
	if err != nil {
		return err
	}
	p.model[name].paused = false
	if err := p.model[name].allows(found); err != nil {
		return fmt.Errorf("in %s, %w", name, err)
	}
	return nil
}

// seeSurvivor is seeMachine after a fault. A machine that is down is not booted,
// which is slow: a checkout of head brings it back, and saves its disk to be read.
func (p *player) seeSurvivor(name string) (found machine, checkedOut bool, err error) {
	s, err := get[sandbox](p.daemon, "/sandboxes/"+name)
	if err != nil {
		return found, false, err
	}
	if s.Status != "error" {
		found, err = p.seeMachine(name)
		return found, false, err
	}
	p.diary = append(p.diary, fmt.Sprintf("%s is %s (%s): checkout HEAD", name, s.State, s.Error))
	if err := (api{p.daemon}).ctl(name, "checkout HEAD"); err != nil {
		return found, false, err
	}
	commits, err := get[[]wire.Snapshot](p.daemon, "/sandboxes/"+name+"/snapshots")
	if err != nil || !commits[0].Automatic {
		return found, false, errors.Join(err, errors.New("the checkout saved nothing"))
	}
	found.files, err = p.seeFiles(name, commits[0].ID)
	return found, true, err
}

// seeFiles reads a commit with no VM.
func (p *player) seeFiles(name, id string) (map[string]string, error) {
	defer p.watch("reading a commit")()
	found := map[string]string{}
	for _, file := range fileNames() {
		data, err := os.ReadFile(tree{p.daemon}.path(name, "commits", id, "fs/root", file))
		if err == nil {
			found[file] = digest(data)
		} else if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	return found, nil
}

// compareCommits reads the files of every commit, and restores each that has not been yet.
func (p *player) compareCommits() error {
	for _, name := range sorted(p.model) {
		b := p.model[name]
		for _, message := range sorted(b.commits) {
			files, err := p.seeFiles(name, p.ids[message])
			if err == nil {
				err = b.commits[message].allowsFiles(files)
			}
			if err == nil && !p.restored[message] {
				err = p.restore(name, message)
			}
			if err != nil {
				return fmt.Errorf("commit %q of %s: %w", message, name, err)
			}
		}
	}
	return nil
}

func (p *player) restore(name, message string) error {
	ref, branch := p.ids[message], ""
	for _, other := range sorted(p.model[name].branches) {
		if p.model[name].branches[other] == message {
			ref, branch = other, other
		}
	}
	if err := p.make(order(api{p.daemon}, name, "checkout -f "+ref, func(b *box) { b.moveTo(message, branch) })); err != nil {
		return err
	}
	p.restored[message] = true
	return p.compareMachine(name)
}
