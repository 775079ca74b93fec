package job

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"harness/cas"
)

// Saved is a job as a commit holds it. Its files are trees of that commit,
// named job/ID/FILE.
type Saved struct {
	Record record `json:"record"`
	Stdout span   `json:"stdout"`
	Stderr span   `json:"stderr"`
}

// A Mark is the running jobs and the terminal at one instant.
type Mark struct {
	store *cas.Store
	jobs  map[*Job]Saved
}

// Mark is called while the guest is paused. The guest then still holds all
// output past the mark, because it lets go only of what has been written here.
func (t *Table) Mark() Mark {
	return t.mark(func(j *Job) bool {
		return j.record.inGuest() && !j.removed || j == t.terminal && j.record.Status.Phase != New
	})
}

// MarkResults marks the ended jobs whose results restoring target would
// overwrite, unless they are among those saved already.
func (t *Table) MarkResults(target, saved []Saved) Mark {
	return t.mark(func(j *Job) bool {
		same := func(other Saved) bool { return other.Record.ID == j.record.ID }
		return j.record.Status.Ended() && slices.ContainsFunc(target, same) && !slices.ContainsFunc(saved, same)
	})
}

// mark calls wanted with the job's lock held.
func (t *Table) mark(wanted func(*Job) bool) Mark {
	mark := Mark{store: t.store, jobs: map[*Job]Saved{}}
	for _, j := range t.all() {
		j.mu.Lock()
		if wanted(j) {
			mark.jobs[j] = Saved{Record: j.record, Stdout: j.Stdout.span(), Stderr: j.Stderr.span()}
		}
		j.mu.Unlock()
	}
	return mark
}

// Store adds the marked jobs' files to trees. The guest may be running again.
func (m Mark) Store(tx *cas.Tx, trees map[string]cas.Root) ([]Saved, error) {
	var all []Saved
	for j, saved := range m.jobs {
		err := m.storeJob(tx, j, &saved, trees)
		if errors.Is(err, os.ErrNotExist) {
			continue // removed since the mark
		}
		if err != nil {
			return nil, err
		}
		if j.Status().Ended() {
			j.unpin()
		}
		all = append(all, saved)
	}
	return all, nil
}

func (m Mark) storeJob(tx *cas.Tx, j *Job, saved *Saved, trees map[string]cas.Root) (err error) {
	id := saved.Record.ID
	if trees[treeName(id, "stdout")], saved.Stdout, err = j.Stdout.store(m.store, tx, saved.Stdout.End); err != nil {
		return err
	}
	if trees[treeName(id, "stderr")], saved.Stderr, err = j.Stderr.store(m.store, tx, saved.Stderr.End); err != nil {
		return err
	}
	for _, input := range Inputs() {
		if size, _ := j.StatInput(input); size > 0 {
			if trees[treeName(id, string(input))], err = storeFile(tx, j.InputPath(input), size); err != nil {
				return err
			}
		}
	}
	return nil
}

func storeFile(tx *cas.Tx, path string, size int64) (cas.Root, error) {
	file, err := os.Open(path)
	if err != nil {
		return cas.Root{}, err
	}
	defer file.Close()
	return tx.WriteTree(cas.Empty(0), size, file, []cas.Extent{{Length: size}})
}

func treeName(id, file string) string { return "job/" + id + "/" + file }

// Restore makes the saved jobs the running ones, with the output that they had,
// and loses the rest. The table is disconnected.
func (t *Table) Restore(all []Saved, trees map[string]cas.Root) error {
	restored := map[*Job]bool{}
	for _, saved := range all {
		j := t.revive(saved.Record)
		restored[j] = true
		if err := t.loadFiles(j, saved, trees); err != nil {
			return err
		}
		t.persist(j)
	}
	for _, j := range t.inGuest() {
		if !restored[j] {
			t.finish(j, Status{Phase: Lost}, nil)
		}
	}
	defer t.screen.forget()
	if !restored[t.terminal] {
		return t.clearTerminal()
	}
	return nil
}

// revive keeps the Job of a known ID, so that its clients stay with it.
func (t *Table) revive(r record) *Job {
	t.expiring.Lock()
	defer t.expiring.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.jobs[r.ID]
	if r.ID == terminalID {
		j = t.terminal
	} else if j == nil {
		j = openJob(filepath.Join(t.dir, r.ID), r)
	}
	if name := j.Name(); t.names[name] == j {
		delete(t.names, name)
	}
	j.update(func() { j.record, j.removed = r, false })
	j.setFinished(r.Status.Ended())
	if j == t.terminal {
		return j
	}
	if namesake := t.names[r.Name]; namesake != nil {
		// A later job took the name. It keeps its output, under a number.
		name := t.freeName()
		namesake.update(func() { namesake.record.Name = name })
		t.insert(namesake)
		t.persist(namesake)
	}
	t.insert(j)
	return j
}

func (t *Table) loadFiles(j *Job, saved Saved, trees map[string]cas.Root) error {
	id := saved.Record.ID
	err := errors.Join(os.MkdirAll(j.dir, 0o700),
		j.Stdout.load(t.store, trees[treeName(id, "stdout")], saved.Stdout),
		j.Stderr.load(t.store, trees[treeName(id, "stderr")], saved.Stderr))
	for _, input := range Inputs() {
		if root, ok := trees[treeName(id, string(input))]; ok {
			tree := t.store.OpenTree(root)
			err = errors.Join(err, writeFile(j.InputPath(input), tree, nil), tree.Close())
		}
	}
	return err
}

func (j *Job) unpin() {
	j.Stdout.unpin()
	j.Stderr.unpin()
}
