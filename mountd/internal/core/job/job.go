// Package job keeps the host's side of a sandbox's commands and its terminal:
// what was asked for, what was printed, and how it ended.
//
// A job outlives its client, the link to the guest and the daemon. One that is
// running belongs to the machine's state: it is saved with every capture, and
// comes back with the output that it had then.
package job

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/guest"
)

// Options say how a job runs.
type Options struct {
	Args    []string      `json:"-"` // run in place of the cmd script
	Env     []string      `json:"-"` // added to the env file's
	User    string        `json:"-"` // in place of the user file's
	Timeout time.Duration `json:"timeout,omitempty"`
	By      string        `json:"-"` // who starts it, as the audit trail names them
	// Exec marks a script from the exec file, whose stderr joins its stdout.
	Exec bool `json:"exec,omitempty"`
	// Streamed takes stdin from Job.Write in place of the stdin file.
	Streamed bool        `json:"streamed,omitempty"`
	Terminal *guest.Size `json:"terminal,omitempty"`
	Guest    Guest       `json:"guest,omitzero"`
	// Service marks an image's server, which has no time limit and keeps no sandbox busy.
	Service bool     `json:"service,omitempty"`
	Process *Process `json:"process,omitempty"`
}

// Guest is the zero value unless a guest started the job, through the API.
type Guest struct {
	// MostCommits is how many its sandbox may have before the job gets no autocommit.
	MostCommits int `json:"most_commits"`
}

// record is what is kept of a job beside its files, on disk and in commits.
type record struct {
	ID      string    `json:"id"` // names its folder, and never changes
	Name    string    `json:"name"`
	GuestID string    `json:"guest_id,omitempty"` // set once the guest was asked to run it
	Created time.Time `json:"created"`
	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	Options Options   `json:"options"`
	Status  Status    `json:"status"`
	// Earlier is how much of stdout the terminal's previous shells printed.
	Earlier int64    `json:"earlier,omitempty"`
	Resizes []resize `json:"resizes,omitempty"`
	// These are a process's.
	PID         int  `json:"pid,omitempty"`
	InputClosed bool `json:"input_closed,omitempty"`
}

const recordFile = "job.json"

// A Job is one command.
type Job struct {
	LastRefusal
	Stdout, Stderr *Output
	dir            string
	feeding        chan struct{} // held while Feed writes

	mu       sync.Mutex
	record   record
	known    map[Input][]byte // until Claim, the inputs that need not be read back
	claimed  guest.Command    // from Claim until Launch or Fail
	process  *guest.Job       // nil while it is not attached
	starting bool             // the guest has not answered the start yet
	settling bool             // it has ended, and Table's ended hook has not returned
	client   bool             // a client may still stream input
	removed  bool
	starter  string // who last set it running
	started  bool   // by starter, and it has not ended since
	changed  chan struct{}
}

func blankJob(dir string, r record) *Job {
	return &Job{dir: dir, record: r, changed: make(chan struct{}), feeding: make(chan struct{}, 1),
		Stdout: blankOutput(filepath.Join(dir, "stdout"), OutputLimit),
		Stderr: blankOutput(filepath.Join(dir, "stderr"), OutputLimit)}
}

func openJob(dir string, r record) *Job {
	j := blankJob(dir, r)
	j.Stdout.findSpan()
	j.Stderr.findSpan()
	j.setFinished(r.Status.Ended())
	return j
}

func (j *Job) snapshot() record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.record
}

// Name returns the job's name in jobs/.
func (j *Job) Name() string { return j.snapshot().Name }

// Status returns how far the job has come.
func (j *Job) Status() Status { return j.snapshot().Status }

// Guest says whether a guest started the job, and under what limit.
func (j *Job) Guest() Guest { return j.snapshot().Options.Guest }

// Created returns when the job was made.
func (j *Job) Created() time.Time { return j.snapshot().Created }

// Took returns how long an ended job ran.
func (j *Job) Took() time.Duration {
	r := j.snapshot()
	return r.Ended.Sub(r.Started)
}

// update changes the job and wakes those who wait for it.
func (j *Job) update(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
	j.notify()
}

func (j *Job) notify() {
	close(j.changed)
	j.changed = make(chan struct{})
}

// await returns once ready, which is called with j.mu held, reports true.
func (j *Job) await(ctx context.Context, ready func() bool) error {
	for {
		j.mu.Lock()
		ok, changed := ready(), j.changed
		j.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Wait returns when the job has ended, or with its status so far when ctx has.
func (j *Job) Wait(ctx context.Context) (Status, error) {
	var status Status
	err := j.await(ctx, func() bool {
		status = j.record.Status
		return status.Ended() && !j.settling
	})
	return status, err
}

// Claim fixes a new job's inputs and makes it count as running, so that it
// cannot be started twice. Table.Launch or Table.Fail must follow.
func (j *Job) Claim(options Options) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.record.Status.Phase != New {
		return fs.Errorf(syscall.EBUSY, "job %s was started already (status: %s); make a new job to run it again",
			j.record.Name, j.record.Status)
	}
	command, err := j.command(options)
	if err != nil {
		return err
	}
	j.claimed, j.known = command, nil
	j.record.Options, j.record.Status, j.record.Started = options, Status{Phase: Running}, time.Now()
	j.client, j.starter, j.started = options.Streamed, options.By, true
	j.notify()
	return nil
}

func (j *Job) setFinished(finished bool) {
	j.Stdout.setFinished(finished)
	j.Stderr.setFinished(finished)
}

// persist writes the record, unsynced: a commit is what makes a job durable.
func (j *Job) persist() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	text, err := json.Marshal(j.record)
	if err != nil {
		return err
	}
	// Overwriting in place, as replacing a file makes ext4 flush it at once.
	file, err := os.OpenFile(filepath.Join(j.dir, recordFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(text); err != nil {
		return err
	}
	return file.Truncate(int64(len(text)))
}
