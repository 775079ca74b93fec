package pid1

import (
	"cmp"
	"maps"
	"os"
	"os/signal"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/link"
	"harness/guest/internal/protocol"
)

// A jobTable starts jobs, reaps every process, and knows whose each cgroup is.
type jobTable struct {
	gate     gate
	cgroups  *freezer
	shares   *shareTable
	trust    *trustKeeper
	scripts  scriptFiles
	null     int // /dev/null
	emulated bool

	mu      sync.Mutex
	held    map[string]*job // until released
	running map[int]*job    // by first process
	tenants []tenant
	outrun  time.Time // when a job last outlasted its head start
}

// A tenant is a cgroup that has processes. It may outlast its job.
type tenant struct {
	id     string
	group  *cgroup
	pid    int    // of the first process, or 0 once that has ended
	script script // until then
}

// An origin is a point in one host's sequence of Starts.
type origin struct {
	host   *link.Conn
	serial uint64
}

func newJobTable(shares *shareTable) (*jobTable, error) {
	cgroups, err := newFreezer()
	if err != nil {
		return nil, failed("make its cgroup", err)
	}
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, failed("open "+os.DevNull, err)
	}
	t := &jobTable{cgroups: cgroups, shares: shares, trust: newTrustKeeper(), null: null, emulated: emulated(),
		held: map[string]*job{}, running: map[int]*job{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			t.reap()
		}
	}()
	return t, nil
}

// start runs a job when the guest is not frozen, unless cancel comes first.
func (t *jobTable) start(request *protocol.Start, from origin, cancel <-chan struct{}) (*job, error) {
	if err := t.gate.pass(cancel, func() error { return nil }); err != nil {
		return nil, err
	}
	hasShares := t.shares.refresh()
	// This reads the disk and may wait for it, so it holds no lock.
	request.Env = t.trust.prepare(request.Env)
	p, err := findProgram(request, &t.scripts)
	if err != nil {
		return nil, err
	}
	defer func() { p.script.remove() }() // unless a tenant has taken it
	p.mayUseShare = p.mayUseShare || hasShares
	j := newJob(request.ID, from)
	return j, t.gate.pass(cancel, func() error { return t.launch(j, p, request) })
}

// launch holds the lock over the fork, so that the reaper knows every process it finds.
func (t *jobTable) launch(j *job, p *program, request *protocol.Start) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old := t.held[j.id]; old != nil && old.pid != 0 {
		return fs.Errorf(unix.EEXIST, "job %s is still running; kill it or choose another name", j.id)
	}
	group, err := t.cgroups.take()
	if err != nil {
		return failed("make a cgroup for the job", err)
	}
	stdio, err := j.openStdio(request, p.user, t.null)
	if err != nil {
		t.cgroups.put(group)
		return failed("make the job's pipes or terminal", err)
	}
	defer stdio.close()
	if old := t.held[j.id]; old != nil {
		old.discardOutput()
	}
	t.held[j.id] = j
	defer j.startPumps()

	var pid int
	if spawn := func() { pid, err = p.spawn(stdio.fds, group, request.Terminal) }; p.mayUseShare {
		t.shares.tuning.whileServing(spawn)
	} else {
		spawn()
	}
	if err != nil {
		t.cgroups.put(group)
		j.end(p.excuse(stdio.fds[2], err))
		return nil
	}
	t.running[pid], t.tenants = j, append(t.tenants, tenant{j.id, group, pid, p.script})
	j.pid, j.first, p.script = pid, uint32(pid), ""
	if request.Timeout > 0 {
		j.stopTimeout = afterRunning(request.Timeout, func() { t.kill(j, true) })
	}
	if t.emulated && j.stdin == nil && !p.mayUseShare && time.Since(t.outrun) > headStartRest {
		t.giveHeadStart(j, min(headStart, cmp.Or(request.Timeout, headStart)))
	}
	return nil
}

// tenantOf is for a job that is running.
func (t *jobTable) tenantOf(j *job) *tenant {
	return &t.tenants[slices.IndexFunc(t.tenants, func(n tenant) bool { return n.pid == j.pid })]
}

func (t *jobTable) find(id string) *job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held[id]
}

func (t *jobTable) ids() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Sorted(maps.Keys(t.held))
}

// releaseID spares a job that the host started after it asked for the release.
func (t *jobTable) releaseID(id string, asked origin) {
	if j := t.find(id); j != nil && (j.origin.host != asked.host || j.origin.serial <= asked.serial) {
		t.release(j)
	}
}

func (t *jobTable) release(j *job) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held[j.id] == j {
		delete(t.held, j.id)
	}
	j.discardOutput()
}
