package job

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"harness/cas"
	"harness/fs"
	"harness/guest"
)

const (
	keptEnded = 200  // ended jobs beyond these are removed, oldest first; those of guests are counted apart
	maxOpen   = 1000 // jobs that are new or running
)

// A Table is the jobs of one sandbox. Its owner calls Launch, Mark, Restore,
// Connect, Disconnect, LoseAll and Close one at a time.
type Table struct {
	// Ending, if set, hears of every job's end, whatever the cause, before those who wait for it.
	Ending func(j *Job, status Status, took time.Duration)

	dir   string
	store *cas.Store
	log   *slog.Logger
	ended func(*Job, *guest.Client)

	terminal *Job
	screen   screen
	link     *link
	expiring sync.Mutex // keeps Restore from reviving a job whose files are going

	mu     sync.Mutex
	jobs   map[string]*Job // by ID
	names  map[string]*Job // those that were not removed
	serial int             // the last number given as a name
	nextID string          // of a folder that is ready for the next job, if any is
}

// Open loads the jobs kept in dir. When the guest reports the end of one,
// ended is called with that guest's client, and Job.Wait returns only after it has.
func Open(dir string, store *cas.Store, log *slog.Logger, ended func(*Job, *guest.Client)) (*Table, error) {
	t := &Table{dir: dir, store: store, log: log, ended: ended, jobs: map[string]*Job{}, names: map[string]*Job{}}
	if err := os.MkdirAll(filepath.Join(dir, terminalID), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	t.terminal = openJob(filepath.Join(dir, terminalID), newTerminal())
	for _, entry := range entries {
		t.load(entry.Name())
	}
	return t, nil
}

func (t *Table) load(id string) {
	dir := filepath.Join(t.dir, id)
	var r record
	text, err := os.ReadFile(filepath.Join(dir, recordFile))
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	switch namesake := t.names[r.Name]; {
	case id == terminalID:
		if err == nil {
			t.terminal = openJob(dir, r)
		}
	case err != nil || r.Name == "" || namesake != nil && namesake.Created().After(r.Created):
		// It was never used, or was being removed when the daemon ended.
		_ = os.RemoveAll(dir)
	default:
		if namesake != nil {
			delete(t.jobs, namesake.record.ID)
			t.erase(namesake)
		}
		t.insert(openJob(dir, r))
	}
}

func (t *Table) insert(j *Job) {
	r := j.snapshot()
	t.jobs[r.ID], t.names[r.Name] = j, j
	if number, err := strconv.ParseInt(r.Name, 10, 32); err == nil {
		t.serial = max(t.serial, int(number))
	}
}

func (t *Table) freeName() string {
	for t.serial++; t.names[strconv.Itoa(t.serial)] != nil; t.serial++ {
	}
	return strconv.Itoa(t.serial)
}

// New makes a job, and numbers it if name is empty.
func (t *Table) New(name string) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.names[name] != nil {
		return nil, fs.Errorf(syscall.EEXIST, "job %s exists already; choose another name, or remove it with rmdir or harness job rm", name)
	}
	if len(t.jobs) >= maxOpen {
		ended, _ := t.endedJobs(false)
		ofGuests, _ := t.endedJobs(true)
		if len(t.jobs)-ended-ofGuests >= maxOpen {
			return nil, fs.Errorf(syscall.EMFILE, "a sandbox has at most %d jobs that are new or running; rmdir some", maxOpen)
		}
	}
	named := name != ""
	if !named {
		name = t.freeName()
	}
	if err := t.makeNextFolder(); err != nil {
		return nil, err
	}
	r := record{ID: t.nextID, Name: name, Created: time.Now(), Status: Status{Phase: New}}
	t.nextID = ""
	j := blankJob(filepath.Join(t.dir, r.ID), r)
	j.known = map[Input][]byte{Cmd: nil, Env: nil, Dir: nil, Stdin: nil}
	// A numbered job is about to start, and is recorded then.
	if named {
		if err := j.persist(); err != nil {
			_ = os.RemoveAll(j.dir)
			return nil, err
		}
	}
	t.insert(j)
	return j, nil
}

func (t *Table) makeNextFolder() error {
	if t.nextID != "" {
		return nil
	}
	id := rand.Text()
	err := os.Mkdir(filepath.Join(t.dir, id), 0o700)
	if err == nil {
		t.nextID = id
	}
	return err
}

// prepareNext leaves any failure for New to meet.
func (t *Table) prepareNext() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.makeNextFolder()
}

// Get finds a job by name.
func (t *Table) Get(name string) (*Job, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if j := t.names[name]; j != nil {
		return j, nil
	}
	return nil, fs.Errorf(syscall.ENOENT, "there is no job %q; list the sandbox's jobs to see their names", name)
}

// List returns the jobs, oldest first.
func (t *Table) List() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.names), func(a, b *Job) int {
		return cmp.Or(a.Created().Compare(b.Created()), cmp.Compare(a.dir, b.dir))
	})
}

// LatestExec returns the newest script from the exec file, or nil.
func (t *Table) LatestExec() *Job {
	for _, j := range slices.Backward(t.List()) {
		if j.snapshot().Options.Exec {
			return j
		}
	}
	return nil
}

// Busy reports whether any job is running. The terminal and a service do not count.
func (t *Table) Busy() bool {
	return slices.ContainsFunc(t.all(), func(j *Job) bool {
		r := j.snapshot()
		return j != t.terminal && !r.Options.Service && r.Status.Phase == Running
	})
}

// all includes the terminal, and removed jobs that still run.
func (t *Table) all() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return append(slices.Collect(maps.Values(t.jobs)), t.terminal)
}

// Remove takes a job off the list. If it reports true the job is running: the
// caller should kill it, and its files go when it ends.
func (t *Table) Remove(j *Job) (running bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	running, dropped := t.unlist(j)
	if dropped {
		t.erase(j)
	}
	return running
}

// unlist also drops the job from the table, unless it is running or gone already.
func (t *Table) unlist(j *Job) (running, dropped bool) {
	var r record
	j.update(func() {
		if j.removed = true; j.record.Status.Phase == New {
			j.record.Status = Status{Phase: Lost}
		}
		r = j.record
	})
	if t.names[r.Name] == j {
		delete(t.names, r.Name)
	}
	if r.Status.Phase == Running || t.jobs[r.ID] != j {
		return r.Status.Phase == Running, false
	}
	delete(t.jobs, r.ID)
	return false, true
}

func (t *Table) erase(j *Job) {
	j.setFinished(true)
	j.unpin()
	if err := os.RemoveAll(j.dir); err != nil {
		t.log.Warn("removing a job's files failed", "job", j.Name(), "error", err)
	}
}

// RemoveUnstarted ends the wait for jobs that can now never start.
func (t *Table) RemoveUnstarted() {
	for _, j := range t.List() {
		if j.Status().Phase == New {
			t.Remove(j)
		}
	}
}

// endedJobs counts those of guests or the others, and finds the one that ended first.
func (t *Table) endedJobs(ofGuests bool) (count int, oldest *Job) {
	var earliest time.Time
	for _, j := range t.jobs {
		j.mu.Lock()
		if j.record.Status.Ended() && (j.record.Options.Guest != Guest{}) == ofGuests {
			if count++; oldest == nil || j.record.Ended.Before(earliest) {
				oldest, earliest = j, j.record.Ended
			}
		}
		j.mu.Unlock()
	}
	return count, oldest
}

func (t *Table) expire() {
	t.expiring.Lock()
	defer t.expiring.Unlock()
	for j := t.takeExpired(); j != nil; j = t.takeExpired() {
		t.erase(j)
	}
}

// takeExpired leaves the job's files, so that the next job need not wait for their removal.
func (t *Table) takeExpired() *Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.jobs) <= keptEnded {
		return nil
	}
	for _, ofGuests := range []bool{false, true} {
		if count, oldest := t.endedJobs(ofGuests); count > keptEnded {
			t.unlist(oldest)
			return oldest
		}
	}
	return nil
}

// Close releases what the table holds open. Disconnect comes first.
func (t *Table) Close() {
	for _, j := range t.all() {
		j.setFinished(true)
		j.unpin()
	}
	t.screen.forget()
}
