package loop

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Ration holds back those free blocks of a mounted ext4 for which the host has
// no room. A program that needs one gets ENOSPC from its own write. If the disk
// file were refused the block later, ext4 could only report EIO and give up.
type Ration struct {
	top     *os.File // of the filesystem
	hostDir string
	sysfs   *os.Root
	name    string // of the device
	least   int64  // the blocks that are held back however much room there is
	held    int64
	surplus int64 // the host's free bytes, beyond those that the whole filesystem could take
}

// NewRation rations the filesystem at top, which is on the device, by the room
// in hostDir. With spare, ext4 keeps the blocks that it holds back for itself.
func NewRation(d *Device, top *os.File, hostDir string, spare bool) (*Ration, error) {
	// The host's own /sys may be read-only, or out of reach later.
	mount, err := MountDetached("sysfs", "")
	if err != nil {
		return nil, err
	}
	defer mount.Close()
	r := &Ration{top: top, hostDir: hostDir, name: fmt.Sprint("loop", d.Number)}
	if r.sysfs, err = os.OpenRoot(fmt.Sprint("/proc/self/fd/", mount.Fd())); err != nil {
		return nil, err
	}
	if r.held, err = r.read("fs/ext4/%s/reserved_clusters"); spare {
		r.least = r.held
	}
	if err == nil {
		_, err = r.Adjust()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the disk could not be limited to the host's room: %w", err), r.Close())
	}
	return r, nil
}

// Adjust follows the host's room. It reports whether that is all but used up by
// writes which have not reached the host yet.
func (r *Ration) Adjust() (spent bool, err error) {
	var inside unix.Statfs_t
	statErr := unix.Fstatfs(int(r.top.Fd()), &inside)
	delayed, delayedErr := r.read("fs/ext4/%s/delayed_allocation_blocks")
	inFlight, flightErr := r.read("block/%s/inflight")
	left, roomErr := room(r.hostDir)
	if err := errors.Join(statErr, delayedErr, flightErr, roomErr); err != nil {
		return false, err
	}
	r.surplus = left - int64(inside.Blocks)*BlockSize
	left /= BlockSize
	// Delayed blocks count as taken in statfs, and have yet to take the host's room.
	hold := max(r.least, min(int64(inside.Bfree)+delayed-left, int64(inside.Blocks)))
	// A block in flight is taken inside and still free on the host, so it would be given twice.
	if hold > r.held || hold < r.held && inFlight == 0 {
		if err := r.sysfs.WriteFile("fs/ext4/"+r.name+"/reserved_clusters", strconv.AppendInt(nil, hold, 10), 0); err != nil {
			return false, err
		}
		r.held = hold
	}
	return delayed > 0 && left-delayed < littleRoom/BlockSize, nil
}

// GoodFor says when to adjust again. While the host has room for the whole
// filesystem there is nothing to do, and hundreds of idle ones should cost little.
func (r *Ration) GoodFor() time.Duration {
	const fastestFill = 4 << 30 // bytes a second
	return min(max(time.Duration(r.surplus/fastestFill)*time.Second, 250*time.Millisecond), 5*time.Second)
}

// Limits reports whether the host has less room than the filesystem.
func (r *Ration) Limits() bool { return r.held > r.least }

// read adds up the numbers in one of the device's files.
func (r *Ration) read(pattern string) (sum int64, err error) {
	text, err := r.sysfs.ReadFile(fmt.Sprintf(pattern, r.name))
	for _, field := range strings.Fields(string(text)) {
		n, parseErr := strconv.ParseInt(field, 10, 64)
		sum, err = sum+n, errors.Join(err, parseErr)
	}
	return sum, err
}

// Close leaves the filesystem as it was last adjusted.
func (r *Ration) Close() error { return r.sysfs.Close() }
