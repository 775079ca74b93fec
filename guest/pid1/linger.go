package pid1

import (
	"slices"
	"time"

	"harness/guest/internal/protocol"
)

// A job whose first process has exited lingers while the processes that it left
// behind may be about to print. The clock alone can't tell that on a slow host,
// so it is also asked whether they have work to do.
const (
	lingerStep = 25 * time.Millisecond
	// lingerGrace is what any of them gets, of both time and CPU time.
	lingerGrace = 250 * time.Millisecond
	// lingerLimit ends the wait for one that never gets to run, or a filter that never ends.
	lingerLimit = 10 * time.Second
	// lingerBytes ends the wait for a flood.
	lingerBytes = 1 << 20
	// emulationFactor multiplies the CPU time and the limit.
	emulationFactor = 4
)

// A progress is how far a job has come since its first process exited.
type progress struct {
	waited, cpu time.Duration
	printed     int64
}

// A patience decides how long a job lingers.
type patience struct {
	factor int
	since  progress // when a filter was last at work
	asleep bool     // at the last look
}

func (p *patience) flooded(now progress) bool { return now.printed-p.since.printed > lingerBytes }

// over reports whether the job should end.
func (p *patience) over(now progress, doing activity) bool {
	// One look can miss a process that another wakes meanwhile.
	idle := doing == sleeping && p.asleep
	p.asleep = doing == sleeping
	switch {
	case now.waited >= lingerLimit*time.Duration(p.factor):
		return true
	case doing == filtering:
		p.since = now
		return false
	case p.flooded(now):
		return true
	case now.waited-p.since.waited < lingerGrace:
		return false
	}
	return idle || now.cpu-p.since.cpu >= lingerGrace*time.Duration(p.factor)
}

// linger ends a job once nothing can write to its outputs any more, or patience is over.
func (t *jobTable) linger(j *job, group *cgroup, exit protocol.Exit) {
	defer j.end(exit)
	_, cpuBefore := t.leftBehind(j, group) // this also waits for launch to start the pumps
	j.letGo()
	printedBefore, _ := j.printed()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		j.awaitOutputs()
	}()
	p := patience{factor: 1}
	if t.emulated {
		p.factor = emulationFactor
	}
	// Steps are counted, since the clock jumps when a paused guest resumes.
	for now := (progress{}); ; {
		select {
		case <-drained:
			return
		case <-time.After(lingerStep):
		}
		// Frozen processes look asleep, and so do those that wait for the host to take their output.
		if t.gate.pass(drained, func() error { return nil }) != nil {
			return
		}
		printed, heldUp := j.printed()
		now.printed = printed - printedBefore
		flood := p.flooded(now)
		if !heldUp || flood {
			now.waited += lingerStep
		}
		if !flood && (heldUp || now.waited < lingerGrace) {
			continue
		}
		pids, cpu := t.leftBehind(j, group)
		now.cpu = cpu - cpuBefore
		if p.over(now, activityOf(pids, flood)) {
			return
		}
	}
}

// leftBehind returns an ended job's processes, and the CPU time that its cgroup has used.
func (t *jobTable) leftBehind(j *job, group *cgroup) (pids []int, cpu time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// An empty cgroup passes to another job.
	if !slices.ContainsFunc(t.tenants, func(n tenant) bool { return n.group == group && n.id == j.id && n.pid == 0 }) {
		return nil, 0
	}
	return members(group.dir, "."), cpuTime(group)
}

// letGo closes what init holds for the first process, so that each output ends
// with its last writer.
func (j *job) letGo() {
	j.mu.Lock()
	defer j.mu.Unlock()
	closeAll(j.writeEnds...)
	j.writeEnds = nil
	// stopPumps closes these files again, which does no harm.
	if j.terminal != nil {
		_ = j.slave.Close()
	} else if j.stdin != nil {
		_ = j.stdin.Close()
	}
}

// printed counts the job's output, and reports whether the host must take some before there is room for more.
func (j *job) printed() (total int64, heldUp bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for i := range j.outputs {
		o := &j.outputs[i]
		total, heldUp = total+o.end, heldUp || o.end-o.start == protocol.OutputWindow
	}
	return total, heldUp
}

func (j *job) awaitOutputs() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for !j.outputs[0].complete || !j.outputs[1].complete {
		j.news.Wait()
	}
}
