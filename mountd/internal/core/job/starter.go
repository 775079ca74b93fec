package job

import "harness/guest"

// Claimed returns what a job is about to run, between Claim and Launch.
func (j *Job) Claimed() guest.Command {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.claimed
}

// Starter says who set the job running, or is empty if nobody has been named.
func (j *Job) Starter() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.starter
}

// NameStarter names who has set running the jobs that no Claim did: the
// terminal's shell, and those that a restore has brought back.
func (t *Table) NameStarter(who string) {
	for _, j := range t.all() {
		j.mu.Lock()
		if j.record.Status.Phase == Running && !j.started {
			j.starter, j.started = who, true
		}
		j.mu.Unlock()
	}
}
