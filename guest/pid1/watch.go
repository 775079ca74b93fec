package pid1

import (
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// serveWatch answers each of the host's polls, until it hangs up.
func serveWatch(stream *mux.Stream, body []byte) {
	var asked protocol.Watch
	if protocol.Decode(body, &asked) != nil {
		return
	}
	var w *watcher
	mounts, err := mountsAround(asked.Path)
	if err == nil {
		w, err = newWatcher(asked.Path, asked.Recursive, mounts)
	}
	sendReply(stream, protocol.ReplyTo(0, err))
	if err != nil {
		return
	}
	defer w.close()
	polls, gone := make(chan protocol.Poll, 1), make(chan struct{})
	go readPolls(stream, polls, gone)
	for poll := range polls {
		changes, err := w.take()
		for poll.Wait && len(changes.Names) == 0 && err == nil {
			select {
			case <-w.news:
			case <-gone:
				return
			}
			changes, err = w.take()
		}
		answer := protocol.Append(nil, protocol.Answer, protocol.ReplyTo(0, err))
		if err == nil {
			answer = protocol.Append(answer, protocol.Changed, &changes)
		}
		_, _ = stream.Write(answer) // if the host has gone, the polls end
	}
}

// readPolls relies on the host to wait for each answer.
func readPolls(stream *mux.Stream, polls chan<- protocol.Poll, gone chan<- struct{}) {
	defer close(gone)
	defer close(polls)
	for messages := (protocol.Reader{From: stream}); ; {
		var poll protocol.Poll
		_, body, err := messages.Next(protocol.MaxBody)
		if err != nil || protocol.Decode(body, &poll) != nil {
			return
		}
		polls <- poll
	}
}

// mountsAround returns the mount points, and refuses a folder in a share. init
// must never wait for its own FUSE server, and would not hear of the host's changes.
func mountsAround(dir string) (map[string]bool, error) {
	all, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, failed("list its mounts", err)
	}
	points := map[string]bool{}
	for _, m := range all {
		points[m.Mountpoint] = true
		isShare := m.FSType == "fuse.share" || m.FSType == "fuse" && underGVisor() // which shows no subtype
		if (isShare || isKernels(m.FSType)) && strings.HasPrefix(dir+"/", m.Mountpoint+"/") {
			return nil, fs.Errorf(unix.ENOTSUP, "watches do not work in %s, which is a share or one of the kernel's own folders", m.Mountpoint)
		}
	}
	return points, nil
}
