// Package vmm is the interface to a virtual machine monitor. A machine is
// three files: memory, disk and device state. The caller serves the first two
// and sees every disk write; a back end tells it which memory has changed.
//
// A VMM dies with the process that started it.
package vmm

import (
	"context"
	"io"
	"net"
)

// PageSize is the unit in which memory changes are reported.
const PageSize = 4096

// A Backend starts machines on one kind of VMM.
type Backend interface {
	Platform() Platform
	// Boot starts a machine afresh. Its memory file holds only zeros.
	Boot(ctx context.Context, spec Spec, kernel Kernel) (Machine, error)
	// Restore starts a machine from a memory file and the device state that
	// was captured with it. The machine is running when Restore returns.
	Restore(ctx context.Context, spec Spec, state []byte) (Machine, error)
}

// A Platform is all that a host must match to restore a capture.
type Platform struct {
	VMM     string `json:"vmm"` // a Driver's name
	Version string `json:"version"`
	Accel   string `json:"accel"`  // KVM, Emulated or Native
	Layout  int    `json:"layout"` // of the virtual devices; a back end restores its earlier ones too
	CPU     string `json:"cpu"`    // as the guest sees it
	// Features names what KVM offered the guest, with spaces between. A host must have them all.
	Features string `json:"features,omitempty"`
	// HostKernel is recorded for diagnosis, and need not match.
	HostKernel string `json:"host_kernel"`
	// KernelSeries, such as 6.1, is set by a VMM whose captures are good only under that one.
	KernelSeries string `json:"kernel_series,omitempty"`
}

// A Spec is the size of a machine and the files that it may touch. The paths
// may be on a FUSE mount that this process serves, so a back end never opens
// them itself.
type Spec struct {
	Dir string // an empty folder for the VMM's sockets and logs, of any path length
	// Shared is a private folder, made when needed, for files that many machines can use. It may be "".
	Shared     string
	CPUs       int
	MemorySize int64
	Memory     string // never written; the VMM maps it privately
	// Content reads the same bytes as Memory, concurrently and with no mount, until the machine has started.
	Content io.ReaderAt
	Disk    string // a raw image, the guest's /dev/vda
	Sink    Sink
	// Prefetch lists memory that the guest is likely to touch at once. A back end may ignore it.
	Prefetch []Extent
}

// A Sink is a file of the memory's size that remembers exactly which bytes were
// written to it. A VMM that can only dump changed pages dumps them there.
type Sink interface {
	io.ReaderAt
	Path() string
	// Written lists what was written since the last Reset, sorted and merged.
	Written() []Extent
	Reset() error
}

// A Kernel is what a machine boots.
type Kernel struct {
	Image string // an uncompressed ELF file
	// Initrd is a whole number of 4 KiB pages. QEMU loads the rest of any other into
	// the last page of memory, over the ACPI tables that SeaBIOS has put there.
	Initrd string
}

// A Machine is a running VMM. Dial, Done, Err, Output and Kill may be called at
// any time; the other methods are called one at a time.
type Machine interface {
	// Dial connects to the guest's end of the link, replacing any earlier
	// connection. It may fail while the guest is not listening yet. If the
	// connection has ReadAt and WriteAt, they reach the guest's physical memory.
	Dial(ctx context.Context) (net.Conn, error)
	// Capture pauses the machine, with no disk write in flight, and describes
	// it. Whether it fails or not, Resume or Kill comes next.
	Capture(ctx context.Context) (Capture, error)
	Resume(ctx context.Context) error
	// Stored tells the machine that its latest capture is safe, so that the
	// next one need not repeat those pages.
	Stored() error
	// Kill ends the VMM and waits until it is gone. It may be repeated.
	Kill()
	// Done is closed when the VMM has ended, and Err then says why: nil after
	// Kill, else a sentence with the last words of the VMM or the console.
	Done() <-chan struct{}
	Err() error
	// Output is the end of what the guest's console and the VMM have printed,
	// safe to show on a terminal. It outlasts the VMM.
	Output() string
}

// A Capture is a paused machine.
type Capture struct {
	State []byte
	// Changed lists, sorted and in whole pages, the memory that may differ
	// from the last stored capture or, before any, from the memory file.
	Changed []Extent
	// Memory reads those extents, concurrently, until Resume or Kill.
	Memory io.ReaderAt
	// Zeroed and Reverted list the memory that the guest has given back to this
	// VMM as free, and has not written since. It now reads as zeros, or as the
	// memory file does, whatever Changed or an earlier capture says. A guest may
	// be restored with anything there. Both are sorted and in whole pages.
	Zeroed, Reverted []Extent
	// Stale advises storing the capture while paused and going on in a new
	// VMM, because this one holds so much private memory, or can't tell what
	// the guest gives back.
	Stale bool
	// LinkLost reports that capturing broke the link's connection.
	LinkLost bool
}

// An Extent is a range of bytes.
type Extent struct {
	Offset, Length int64
}
