package tree

import (
	"slices"
	"sync"

	"harness/mountd/internal/core/job"
)

// keptAuthors is how many scripts, of all sandboxes, are known by their clients.
const keptAuthors = 2048

// authors knows which client wrote each script to exec, so that a later open for
// reading finds it. The reader is seldom the very process that wrote: a shell
// writes and its cat reads. So the script of its nearest relative counts as its own.
type authors struct {
	mu      sync.Mutex
	scripts []authored // oldest first
	count   int
}

type authored struct {
	sandbox string
	job     *job.Job
	client  lineage
	number  int // counts from 1
	readAt  int // the newest script's number when its client first read all of it, or 0
}

func (a *authors) add(sandbox string, j *job.Job, client lineage) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.count++
	if len(a.scripts) == keptAuthors {
		a.scripts = slices.Delete(a.scripts, 0, keptAuthors/4)
	}
	a.scripts = append(a.scripts, authored{sandbox: sandbox, job: j, client: client, number: a.count})
}

func (a *authors) lastClient() lineage {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.scripts) == 0 {
		return nil
	}
	return a.scripts[len(a.scripts)-1].client
}

func (a *authors) noteRead(j *job.Job) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i, script := range slices.Backward(a.scripts) {
		if script.job == j {
			if script.readAt == 0 {
				a.scripts[i].readAt = a.count
			}
			return
		}
	}
}

// choose returns the script whose output a reader gets, and whether that is its own.
func (a *authors) choose(sandbox string, jobs *job.Table, reader lineage) (j *job.Job, own bool) {
	nearest, newest := a.find(sandbox, reader)
	if nearest.job == nil {
		return jobs.LatestExec(), false
	}
	// One shell may write for another to read. That is taken to be meant once
	// the reader is done with its own script, and the writer leaves its own unread.
	if nearest.readAt != 0 && newest.number > nearest.readAt && newest.readAt == 0 {
		return jobs.LatestExec(), false
	}
	if listed, _ := jobs.Get(nearest.job.Name()); listed != nearest.job {
		return jobs.LatestExec(), false // it has been removed
	}
	return nearest.job, true
}

// find returns the newest script of the reader's nearest relative, and the newest of all.
func (a *authors) find(sandbox string, reader lineage) (nearest, newest authored) {
	a.mu.Lock()
	defer a.mu.Unlock()
	within := len(reader)
	for _, script := range slices.Backward(a.scripts) {
		if script.sandbox != sandbox {
			continue
		}
		if newest.job == nil {
			newest = script
		}
		// Only a nearer relative can take the place of this one.
		if steps, ok := reader.kinship(script.client, within); ok {
			nearest, within = script, steps
		}
	}
	return nearest, newest
}
