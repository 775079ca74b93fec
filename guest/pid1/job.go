package pid1

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

// A job is a command's input, output and outcome. It belongs to no link: hosts
// attach to it one after another.
type job struct {
	id     string
	origin origin
	first  uint32 // the PID of its first process, fixed before any host can attach

	// Guarded by the table's lock.
	pid         int    // 0 once it has ended
	stopTimeout func() // nil if it has none
	timedOut    bool

	readEnds  []int    // of the output pipes, until the pumps start
	writeEnds []int    // of the output pipes, held until the end
	stdin     *os.File // nil if it is /dev/null
	terminal  *os.File // the master, which is then stdin and stdout's source
	slave     *os.File // held until the end, or the master would fail whenever the job closed it

	inputOrder sync.Mutex // orders the input of successive attachments

	mu            sync.Mutex
	news, room    sync.Cond // for the attachment, and for the pumps
	outputs       [2]output
	pumping       bool
	ended         bool
	exit          protocol.Exit
	discarding    bool
	attachment    *attachment
	token         uint64 // counts attachments
	inputReceived int64
}

func newJob(id string, from origin) *job {
	j := &job{id: id, origin: from}
	j.news.L, j.room.L = &j.mu, &j.mu
	return j
}

func (j *job) end(exit protocol.Exit) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended, j.exit = true, exit; j.pumping {
		j.stopPumps()
	}
	j.news.Broadcast()
}

// stopPumps tells them to take only what is left.
func (j *job) stopPumps() {
	closeAll(j.writeEnds...)
	// The errors below only say that a file has been closed already.
	past := longAgo()
	for i := range j.outputs {
		if o := &j.outputs[i]; !o.complete {
			_ = o.source.SetReadDeadline(past)
		}
	}
	if j.terminal != nil {
		_ = j.terminal.SetWriteDeadline(past)
		_ = j.slave.Close()
	} else if j.stdin != nil {
		_ = j.stdin.Close()
	}
}

// discardOutput stops a job that nobody will attach to from ever blocking. A
// host that is attached still gets everything.
func (j *job) discardOutput() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.discarding = true
	j.room.Broadcast()
}

func (j *job) resize(size protocol.Size) {
	if j.terminal != nil {
		_ = withDescriptor(j.terminal, func(fd int) error { // it may have been closed
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: size.Cols, Row: size.Rows})
		})
	}
}
