package pid1

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/protocol"
)

const (
	// maxQueued bounds the memory of the changes that the host has not asked for.
	maxQueued = 4 << 20

	watchedEvents = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_DELETE_SELF |
		unix.IN_MOVED_FROM | unix.IN_MOVED_TO | unix.IN_MOVE_SELF
)

// A watcher queues what inotify says of a folder. It reads at once, so that a new
// folder is soon watched too, and again when asked, so that an answer is up to date.
type watcher struct {
	root      string
	recursive bool
	mounts    map[string]bool // not entered
	inotify   *os.File
	news      chan struct{}

	mu      sync.Mutex
	buffer  []byte
	folders map[int32]string // from root, by watch descriptor
	queue   protocol.Changes
	queued  int
	err     error // ends the watch, once the queue is empty
}

func newWatcher(root string, recursive bool, mounts map[string]bool) (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, failed("begin a watch", err)
	}
	w := &watcher{root: root, recursive: recursive, mounts: mounts, inotify: pollable(fd), news: make(chan struct{}, 1),
		buffer: make([]byte, 16<<10), folders: map[int32]string{}}
	raw, err := w.inotify.SyscallConn()
	if err == nil {
		err = w.enter(fd, ".", false)
	}
	if err != nil {
		w.close()
		return nil, err
	}
	go func() {
		_ = raw.Read(func(fd uintptr) bool { // until it is closed
			w.drain(int(fd))
			select {
			case w.news <- struct{}{}:
			default:
			}
			return false
		})
	}()
	return w, nil
}

func (w *watcher) close() { _ = w.inotify.Close() }

// take returns the oldest changes, which are all so far unless they are many.
func (w *watcher) take() (taken protocol.Changes, err error) {
	err = withDescriptor(w.inotify, func(fd int) error {
		w.drain(fd)
		return nil
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue.Names) == 0 {
		return taken, errors.Join(err, w.err)
	}
	count, size := 0, 0
	for ; count < len(w.queue.Names) && size < protocol.MaxChanges; count++ {
		size += len(w.queue.Names[count]) + protocol.ChangeCost
	}
	taken = protocol.Changes{Kinds: w.queue.Kinds[:count], Names: w.queue.Names[:count]}
	w.queue, w.queued = protocol.Changes{Kinds: w.queue.Kinds[count:], Names: w.queue.Names[count:]}, w.queued-size
	return taken, nil
}

func (w *watcher) drain(fd int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A busy folder is never drained, so this stops after what the kernel's queue can hold.
	for reads := 0; reads < 512 && w.err == nil; reads++ {
		n, err := unix.Read(fd, w.buffer)
		if err != nil {
			return
		}
		for rest := w.buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			name := string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00"))
			w.hear(fd, int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), name)
			rest = rest[end:]
		}
	}
}

func (w *watcher) hear(fd int, descriptor int32, mask uint32, name string) {
	folder, known := w.folders[descriptor]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		w.overflow()
		return
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, descriptor)
		return
	case !known || name == "" && folder != ".": // its parent tells of a folder too
		return
	}
	name = path.Join(folder, name)
	isFolder := w.recursive && mask&unix.IN_ISDIR != 0
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		w.add(protocol.Created, name)
		if isFolder && w.err == nil {
			w.err = w.enterBelow(fd, name, mask&unix.IN_CREATE != 0)
		}
	case mask&(unix.IN_MOVED_FROM|unix.IN_MOVE_SELF) != 0:
		w.add(protocol.MovedAway, name)
		if isFolder {
			w.leave(fd, name)
		}
	case mask&(unix.IN_DELETE|unix.IN_DELETE_SELF) != 0:
		w.add(protocol.Removed, name)
	case mask&unix.IN_MODIFY != 0:
		w.add(protocol.Written, name)
	case mask&unix.IN_ATTRIB != 0:
		w.add(protocol.AttrChanged, name)
	}
}

// add leaves out a change that only repeats the last in the queue, as the kernel does.
func (w *watcher) add(kind byte, name string) {
	last := len(w.queue.Names) - 1
	switch {
	case w.err != nil || last >= 0 && w.queue.Kinds[last] == kind && w.queue.Names[last] == name:
	case w.queued >= maxQueued:
		w.overflow()
	default:
		w.queue.Kinds, w.queue.Names = append(w.queue.Kinds, kind), append(w.queue.Names, name)
		w.queued += len(name) + protocol.ChangeCost
	}
}

func (w *watcher) overflow() {
	w.err = fs.Errorf(unix.EOVERFLOW, "changes came faster than they were taken, and some were lost; begin a new watch")
}

// enter watches a folder. If that is new, what is in it was made before it could be watched.
func (w *watcher) enter(fd int, name string, isNew bool) error {
	dir := path.Join(w.root, name)
	descriptor, err := unix.InotifyAddWatch(fd, dir, watchedEvents|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	if errors.Is(err, unix.ENOSPC) {
		return fs.Errorf(unix.EDQUOT, "the guest watches as many folders as fs.inotify.max_user_watches allows; watch fewer")
	}
	if err != nil {
		return failed("watch "+dir, err)
	}
	w.folders[int32(descriptor)] = name
	if !w.recursive {
		return nil
	}
	entries, _ := os.ReadDir(dir) // it may be gone, which its parent will say
	for _, entry := range entries {
		below := path.Join(name, entry.Name())
		if isNew {
			w.addFound(below, entry)
		}
		if entry.IsDir() {
			if err := w.enterBelow(fd, below, isNew); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *watcher) addFound(name string, entry os.DirEntry) {
	w.add(protocol.Created, name)
	if !entry.Type().IsRegular() {
		return
	}
	if info, err := entry.Info(); err == nil && info.Size() > 0 {
		w.add(protocol.Written, name)
	}
}

// enterBelow passes over a mount, and a folder that has gone again.
func (w *watcher) enterBelow(fd int, name string, isNew bool) error {
	if w.mounts[path.Join(w.root, name)] {
		return nil
	}
	if err := w.enter(fd, name, isNew); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENOTDIR) {
		return err
	}
	return nil
}

// leave ends the watch of a folder that was moved, and of those in it.
func (w *watcher) leave(fd int, name string) {
	for descriptor, folder := range w.folders {
		if strings.HasPrefix(folder+"/", name+"/") {
			_, _ = unix.InotifyRmWatch(fd, uint32(descriptor)) // it may have been removed since
			delete(w.folders, descriptor)
		}
	}
}
