package supervisor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxReply leaves room for a refusal, which may quote much of gVisor's state.
const maxReply = 16 << 20

// obeyForRunsc is obey with the orders carried out in turn, so that a guest
// goes on only when its checkpoint is over.
func (s *supervisor) obeyForRunsc(orders *json.Decoder) {
	queue := make(chan Order, 16)
	go func() {
		paused := false
		for order := range queue {
			var err error
			if order.Pause != paused {
				if err = pauseRunsc(order.Pause); err == nil {
					paused = order.Pause
				}
			}
			switch {
			case err != nil:
			case order.Checkpoint:
				err = checkpoint()
			case order.Pause:
				err = s.disk.settle()
			}
			_ = s.replies.Encode(replyTo(order.Serial, err)) // if the parent has gone, reading shows it too
		}
	}()
	for {
		var order Order
		if orders.Decode(&order) != nil {
			return
		}
		select {
		case queue <- order:
		default: // gVisor has hung, and the parent has given up on many before this
		}
	}
}

// callRunsc makes the one call to gVisor that a verb of runsc would. Starting
// runsc takes half as long as a whole checkpoint of a small guest.
func callRunsc(method, argument string, files ...int) (refusal string, err error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: runscState + "/runsc-" + runscName + ".sock"})
	if err != nil {
		return "", fmt.Errorf("gVisor takes no orders: %w", err)
	}
	defer conn.Close()
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	var reply struct {
		Success bool
		Err     string
	}
	if _, _, err = conn.WriteMsgUnix(fmt.Appendf(nil, `{"method":"containerManager.%s","arg":%s}`, method, argument), rights, nil); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxReply)).Decode(&reply)
	}
	if err != nil {
		return "", fmt.Errorf("gVisor did not answer the order %s: %w", method, err)
	}
	if reply.Success {
		return "", nil
	}
	return cmp.Or(reply.Err, "nothing"), nil
}

func pauseRunsc(pause bool) error {
	method := "Resume"
	if pause {
		method = "Pause"
	}
	refusal, err := callRunsc(method, "{}")
	if refusal != "" {
		return fmt.Errorf("gVisor did not carry out %s: %.200q", method, refusal)
	}
	return err
}

// checkpoint does as runsc checkpoint --leave-running --compression=none. It
// leaves its files for TakeCheckpoint.
func checkpoint() (err error) {
	discardCheckpoint()
	defer func() {
		if err != nil {
			discardCheckpoint()
		}
	}()
	var files []int
	for _, name := range CheckpointFiles() {
		fd, err := unix.Open(checkpointDir+"/"+name, unix.O_CREAT|unix.O_EXCL|unix.O_RDWR|unix.O_CLOEXEC, 0o644)
		if err != nil {
			return &os.PathError{Op: "create", Path: name, Err: err}
		}
		defer unix.Close(fd)
		files = append(files, fd)
	}
	refusal, err := callRunsc("Checkpoint", `{"metadata":{"compression":"none"},"have_pages_file":true,"Resume":true}`, files...)
	if refusal != "" {
		return explainRefusal(refusal)
	}
	return err
}

func discardCheckpoint() {
	for _, name := range CheckpointFiles() {
		_ = os.Remove(checkpointDir + "/" + name) // there is seldom any
	}
}

// explainRefusal makes a sentence of what runsc said, which may go on with pages of its own state.
func explainRefusal(said string) error {
	deleted := regexp.MustCompile(`gofer\.dentry\(("(?:[^"\\]|\\.)*")\)\.\w+: (?:deleted|dead|only deleted|invalidated)`).FindStringSubmatch(said)
	if deleted != nil {
		return failure{fmt.Sprintf("gVisor can't save a process that still uses the deleted file %.300s; end that process, or try again when it has", deleted[1]), syscall.EBUSY}
	}
	line, _, _ := strings.Cut(said, "\n")
	return failure{fmt.Sprintf("gVisor could not save the machine, and said %.300q", line), syscall.EIO}
}

// TakeCheckpoint returns the files that an order has just made. They are in
// memory, which counts against the machine's limit until they are closed.
func (p *Process) TakeCheckpoint() (files [3]*os.File, err error) {
	// Until it is waited for, no other process can have its ID.
	dir, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root%s", p.pid, checkpointDir))
	if err != nil {
		return files, err
	}
	defer dir.Close()
	for i, name := range CheckpointFiles() {
		var openErr error
		files[i], openErr = dir.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		err = errors.Join(err, openErr, dir.Remove(name))
	}
	if err != nil {
		for _, file := range files {
			_ = file.Close() // it may be nil
		}
	}
	return files, err
}
