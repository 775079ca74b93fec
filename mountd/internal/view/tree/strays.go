package tree

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"harness/fs"
)

// A stray is a temporary file that was closed and not renamed over anything, as
// when its writer forgot fs/. Its folder's err has a line for it while it lasts,
// and after that until the next write to the folder's ctl.

const (
	// renameTime is how long a writer gets to rename its file. A read of err waits that out.
	renameTime = 500 * time.Millisecond
	// straysShown bounds the lines in one err.
	straysShown = 10
)

// editorsOwn matches the backups and swap files that editors keep beside a file, and gives that file's name.
var editorsOwn = regexp.MustCompile(`^(?:(.+)~|#(.+)#|\.(.+)\.sw[a-px])$`)

// child makes the folder's err tell of strays.
func (d controlDir) child(name string) node {
	switch found := d.folder.child(name).(type) {
	case ctlFile:
		return forgetfulCtl{found, d}
	case textFile:
		if name == "err" {
			return d.withStrays(found)
		}
		return found
	default:
		return found
	}
}

// A forgetfulCtl clears its folder's err of shelved files when it is written to.
type forgetfulCtl struct {
	ctlFile
	dir controlDir
}

func (f forgetfulCtl) Open(ctx context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		f.dir.temporary.forgetMoved(f.dir.key)
	}
	return f.ctlFile.Open(ctx, flags)
}

func (f forgetfulCtl) replace(content []byte) error {
	f.dir.temporary.forgetMoved(f.dir.key)
	return f.ctlFile.replace(content)
}

func (d controlDir) withStrays(refusal textFile) textFile {
	return textFile{
		sized: func(patience context.Context) bool {
			return refusal.sized(patience) && d.temporary.unsettled(d.key) == 0
		},
		text: func(ctx, patience context.Context) (string, error) {
			// The kernel tells of a close after it has returned, so the file's time may start again.
			for range 2 {
				select {
				case <-time.After(d.temporary.unsettled(d.key)):
				case <-patience.Done():
				}
			}
			text, err := refusal.text(ctx, patience)
			return text + d.describeStrays(), err
		},
	}
}

func (d controlDir) describeStrays() string {
	present, moved := d.temporary.strays(d.key)
	var lines []string
	for _, name := range slices.DeleteFunc(present, d.isEditorsOwn) {
		lines = append(lines, fmt.Sprintf("%q is not in a guest; move it or remove it, or after %d minutes it goes to %s", name, temporaryLifetime/time.Minute, d.temporary.shelf))
	}
	for _, file := range moved {
		switch {
		case d.isEditorsOwn(file.name):
		case file.to == "":
			lines = append(lines, fmt.Sprintf("%q was not in a guest; it was empty, and is gone", file.name))
		default:
			lines = append(lines, fmt.Sprintf("%q was not in a guest, and is now %q", file.name, file.to))
		}
	}
	if len(lines) == 0 {
		return ""
	}
	if more := len(lines) - straysShown; more > 0 {
		lines = append(lines[:straysShown], fmt.Sprintf("and so for %d more", more))
	}
	return strings.Join(lines, "\n") + "\n" + d.advice() + "\n"
}

func (d controlDir) isEditorsOwn(name string) bool {
	parts := editorsOwn.FindStringSubmatch(name)
	return parts != nil && d.folder.child(strings.Join(parts[1:], "")) != nil
}

func (d controlDir) advice() string {
	var names []string
	for _, c := range d.children() {
		if _, ok := c.node.(replaceable); ok {
			names = append(names, c.name)
		}
	}
	return "a guest's files go under its sandbox's fs/, as in fs/tmp/; the files to write here are " + strings.Join(names, ", ")
}

// Make explains its refusal of a folder. It keeps quiet about the rest, as editors try to lock a file with a link.
func (d controlDir) Make(_ context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if ctl, ok := d.folder.child("ctl").(ctlFile); ok && spec.Mode&syscall.S_IFMT == syscall.S_IFDIR {
		return nil, report(ctl.target, "mkdir "+name, fs.Errorf(syscall.EPERM, "no folder can be made beside ctl; a guest's go under its sandbox's fs/, as in fs/tmp/"))
	}
	return nil, syscall.EPERM
}

// unsettled returns how long it is until each of a folder's files has had its time to be renamed.
func (t *temporaryFiles) unsettled(dir string) (wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at, file := range t.files {
		if at.dir == dir {
			wait = max(wait, renameTime-time.Since(file.touched))
		}
	}
	return wait
}

// strays returns those that are there, by name, and those that have left, oldest first.
func (t *temporaryFiles) strays(dir string) (present []string, moved []movedFile) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for at, file := range t.files {
		if at.dir == dir && file.writers == 0 && time.Since(file.touched) >= renameTime {
			present = append(present, at.name)
		}
	}
	slices.Sort(present)
	return present, slices.DeleteFunc(slices.Clone(t.moved), func(file movedFile) bool { return file.dir != dir })
}

func (t *temporaryFiles) forgetMoved(dir string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moved = slices.DeleteFunc(t.moved, func(file movedFile) bool { return file.dir == dir })
}
