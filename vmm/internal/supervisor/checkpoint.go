package supervisor

import (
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
				err = s.checkpoint()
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

// pauseRunsc makes the one call that runsc pause or runsc resume would. Starting
// those takes half as long as a whole checkpoint of a small guest.
func pauseRunsc(pause bool) error {
	conn, err := net.Dial("unix", runscState+"/runsc-"+runscName+".sock")
	if err != nil {
		return fmt.Errorf("gVisor takes no orders: %w", err)
	}
	defer conn.Close()
	method := "containerManager.Resume"
	if pause {
		method = "containerManager.Pause"
	}
	var reply struct {
		Success bool
		Err     string
	}
	if _, err = fmt.Fprintf(conn, `{"method":%q,"arg":{}}`, method); err == nil {
		err = json.NewDecoder(io.LimitReader(conn, maxComplaint)).Decode(&reply)
	}
	if err == nil && !reply.Success {
		err = fmt.Errorf("%.200q", reply.Err)
	}
	if err != nil {
		return fmt.Errorf("gVisor did not carry out %s: %w", method, err)
	}
	return nil
}

// checkpoint leaves its files for TakeCheckpoint.
func (s *supervisor) checkpoint() error {
	discardCheckpoint()
	var said complaint
	command := s.runsc("checkpoint", "--leave-running", "--compression=none", "--image-path="+checkpointDir)
	command.Stderr = &said
	if err := command.Run(); err != nil {
		discardCheckpoint()
		return explainRefusal(said.String())
	}
	return nil
}

func discardCheckpoint() {
	for _, name := range CheckpointFiles() {
		_ = os.Remove(checkpointDir + "/" + name) // there is seldom any
	}
}

const maxComplaint = 1 << 20

// A complaint keeps the start of what is written to it.
type complaint struct{ strings.Builder }

func (c *complaint) Write(p []byte) (int, error) {
	_, _ = c.Builder.Write(p[:min(len(p), maxComplaint-c.Len())]) // it never fails
	return len(p), nil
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
