// Package simulated is a guest for tests that need no VM. It speaks the link's
// real protocol to the real client, and runs a small part of the shell language
// on flat files: those in /dev/shm are in its memory, and the others on its disk.
// A write to the disk survives a crash only after a sync, a freeze or a shutdown.
//
// A Guest has no goroutine and no clock of its own. All that it knows is plain
// data, which Save writes to its memory, so a copy of its memory and disk goes
// on in the middle of a job or a stream as a real guest does.
//
// It has no terminals, network, shares or 9P, and answers those with ENOSYS.
// A frozen one never thaws itself. No shipped program imports this package.
package simulated

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"syscall"
	"time"
)

// Idle is what Run returns when only the host can give the guest more to do.
const Idle = time.Duration(math.MaxInt64)

// A Device is a guest's memory or its disk.
type Device interface {
	io.ReaderAt
	io.WriterAt
	Size() int64
}

// A Disk is a device whose writes can be made durable.
type Disk interface {
	Device
	Sync() error
}

// Hardware is what a guest runs on.
type Hardware struct {
	CPUs   int
	Memory Device
	Disk   Disk
}

// A Guest is used by one goroutine at a time.
type Guest struct {
	state
	hardware Hardware
	wire     wire
	end      error
}

// state is all that Save keeps. Its fields are exported for gob.
type state struct {
	Uptime         time.Duration
	Name           string
	Frozen, Halted bool
	Link           link
	Streams        []*stream
	Jobs           []*job
	LastJob        uint64
	RAM, Root      volume
}

// registers say where in memory the state is.
type registers struct {
	State extent
	Sum   [sha256.Size]byte
}

// Boot starts a guest on the files that its disk holds. A disk of zeros has none.
func Boot(hardware Hardware) (*Guest, error) {
	g := &Guest{hardware: hardware}
	return g, g.Root.mount(hardware.Disk)
}

// Save writes the guest's state to its memory, and returns what Restore needs
// beside that memory. The guest may go on afterwards.
func (g *Guest) Save() ([]byte, error) {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(&g.state); err != nil {
		return nil, err
	}
	place, err := g.RAM.store(g.hardware.Memory, encoded.Bytes())
	if err != nil {
		return nil, err
	}
	return json.Marshal(registers{place, sha256.Sum256(encoded.Bytes())})
}

// Restore goes on from a Save. It refuses memory that is not of the same instant.
func Restore(hardware Hardware, saved []byte) (*Guest, error) {
	var r registers
	if err := json.Unmarshal(saved, &r); err != nil {
		return nil, fmt.Errorf("the device state is damaged (%w): %w", err, syscall.EINVAL)
	}
	encoded, err := r.State.read(hardware.Memory)
	if err != nil {
		return nil, err
	}
	if sha256.Sum256(encoded) != r.Sum {
		return nil, fmt.Errorf("the memory was not captured with this device state: %w", syscall.EINVAL)
	}
	g := &Guest{hardware: hardware}
	return g, gob.NewDecoder(bytes.NewReader(encoded)).Decode(&g.state)
}

// Run lets the guest work on what it has received, after it has been running for
// so much longer. It returns how soon to call it again.
func (g *Guest) Run(elapsed time.Duration) time.Duration {
	g.Uptime += elapsed
	g.takeStreamFrames()
	for _, s := range g.Streams {
		g.serve(s)
	}
	next := g.runJobs()
	for _, s := range g.Streams {
		g.reportJob(s)
	}
	g.sendStreamFrames()
	return next
}

// Hostname is the name that the guest was last woken with.
func (g *Guest) Hostname() string { return g.Name }

// Err says why the guest's kernel has stopped, and is nil while it runs.
func (g *Guest) Err() error { return g.end }

func (g *Guest) panicIf(err error) {
	if err != nil && g.end == nil {
		g.end = fmt.Errorf("the guest's last words were: Kernel panic: %w", err)
	}
}
