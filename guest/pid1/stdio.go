package pid1

import (
	"slices"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"harness/guest/internal/protocol"
)

// Opening /dev/stdout checks these, and a job may become another user at any time.
const (
	pipeMode = 0o666
	// Unlike a pipe, a terminal has a name that every user can reach. None but
	// its own may read what is typed there.
	terminalMode = 0o622
)

// A stdio is the child's ends of a job's pipes or terminal.
type stdio struct {
	fds   [3]int
	owned []int
}

func (s *stdio) close() { closeAll(s.owned...) }

func (j *job) openStdio(request *protocol.Start, user *account, null int) (*stdio, error) {
	if request.Terminal {
		return j.openTerminal(request.Size, user)
	}
	s := &stdio{fds: [3]int{null}}
	wanted := [3]bool{request.Stdin, true, !request.Merge}
	var ours []int
	for i := range s.fds {
		if !wanted[i] {
			continue
		}
		var ends [2]int
		if err := user.makePipe(&ends); err != nil {
			s.close()
			closeAll(ours...)
			return nil, err
		}
		_ = unix.Fchmod(ends[0], pipeMode) // root can't be refused
		theirs := min(i, 1)                // the child reads descriptor 0, and writes the others
		s.fds[i], ours = ends[theirs], append(ours, ends[1-theirs])
		s.owned = append(s.owned, ends[theirs])
	}
	if request.Stdin {
		j.stdin, ours = pollable(ours[0]), ours[1:]
	}
	if j.readEnds = ours; request.Merge {
		s.fds[2] = s.fds[1]
	}
	// Closing these now would have the job's exit wake init twice.
	first := slices.Index(s.owned, s.fds[1])
	s.owned, j.writeEnds = s.owned[:first], s.owned[first:]
	return s, nil
}

func (j *job) openTerminal(size protocol.Size, user *account) (*stdio, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = master.Close() }()
	// pty leaves the master blocking, so a copy of it goes to the poller.
	ours, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = slave.Close()
		return nil, err
	}
	theirs, err := unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = slave.Close()
		closeAll(ours)
		return nil, err
	}
	// The job has the terminal open whether or not these work.
	_, _ = unix.Fchown(theirs, int(user.UID), -1), unix.Fchmod(theirs, terminalMode)
	if modes, err := unix.IoctlGetTermios(theirs, unix.TCGETS); err == nil {
		modes.Iflag |= unix.IUTF8
		_ = unix.IoctlSetTermios(theirs, unix.TCSETS, modes) // only erasing a wide character needs it
	}
	j.terminal, j.slave = pollable(ours), slave
	j.stdin, j.outputs[0].source = j.terminal, j.terminal
	j.resize(size)
	return &stdio{fds: [3]int{theirs, theirs, theirs}, owned: []int{theirs}}, nil
}
