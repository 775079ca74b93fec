// Package mirror keeps a folder of the host and a guest's copy of it alike.
//
// A ledger in the daemon's home remembers each folder's files, and logs every
// change to them with its author: the user, or a sandbox whose sync wrote it. The
// guest's copy carries a mark that says how much of the log it has seen, and a
// checkout rewinds the mark with the files. A sync replays on the guest's files
// the edits that they have not seen, and gives the result to both sides. So a
// checkout takes back the guest's own work, and never the user's.
//
// What it promises:
//   - Nothing is written in a git folder on the host, and none is made.
//   - What is replaced on the host is stored first, and Undo puts it back.
//   - Each file is replaced in one step. After a kill, the next use of the ledger
//     finds out which were.
//
// The guest is hostile. Nothing on the host is read or written through a link or
// outside the folder. No set-ID bit, device or owner comes from the guest, and all
// that it sends is bounded.
package mirror

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"harness/fs"
)

// A Guest is a sandbox, as far as a sync needs it.
type Guest interface {
	// Snapshot makes its files durable, and returns them as of this instant.
	Snapshot(context.Context) (Snapshot, error)
	// Live returns its running copy of the folder.
	Live(context.Context) (fs.Dir, error)
	// Root returns the top of its running disk.
	Root(context.Context) (fs.Dir, error)
	// Commit saves it, before a sync replaces work that the host never had.
	Commit(context.Context) error
	// Past returns older copies of the folder, to find the ancestor of two texts in.
	Past(context.Context) []fs.Dir
}

// A Snapshot is the guest's copy of the folder at one instant.
type Snapshot interface {
	Root() fs.Dir
	// Disk returns the top of the disk that holds it.
	Disk() fs.Dir
	// Origin names its place in the sandbox's history.
	Origin() string
	// Common returns the newest copy that it and a snapshot of that Origin both
	// descend from, and the top of its disk, or nil.
	Common(ctx context.Context, origin string) (disk, folder fs.Dir)
	// Since returns the snapshot that Keep gave a name, and the paths at which this
	// one differs. If it fails, all files are compared.
	Since(ctx context.Context, name string) (then fs.Dir, changed []string, err error)
	// Keep stores this snapshot in place of the last.
	Keep() (name string, err error)
	Close()
}

// A Pair is a folder of the host and one sandbox that has a copy of it.
type Pair struct {
	Folder   string // absolute, and with no link in it
	ID, Name string // the sandbox's
	Include  []string
	Guest    Guest
	State    State
	Baseline []byte // what the first release kept in place of a State, if it made the sandbox
	// Rewound is when the sandbox was last checked out. What its forks or its source
	// had synced by then is not replayed on it.
	Rewound time.Time
}

// A State is what a sandbox remembers from one sync to the next, and a fork starts
// with a copy. An older one serves too, and only makes a sync look at more.
type State struct {
	Family string // the sandbox that the folder was first copied into
	Branch string // that the host had checked out
	Mark   string // that the guest was last given
	Time   time.Time
	// Forked says when the line to this sandbox left each of its ancestors. What
	// they had synced by then counts as its own.
	Forked map[string]time.Time

	// The snapshot equalled the host's files after entry Seq of the log, but for
	// the paths in Unequal and those that the Rules left out.
	Snapshot string
	Seq      uint64
	Unequal  []string
	Rules    [32]byte
}

// ForFork returns the state of a fork that is made now, perhaps from an old commit.
func (s State) ForFork(source string) State {
	forked := map[string]time.Time{source: time.Now()}
	maps.Copy(forked, s.Forked)
	s.Mark, s.Forked = "", forked
	return s
}

// A Side is the host or the guest.
type Side int

// The sides.
const (
	Neither Side = iota
	HostSide
	GuestSide
)

// Options say how to sync.
type Options struct {
	DryRun  bool
	InOnly  bool     // leave the host's folder as it is
	OutOnly bool     // leave the guest as it is, which need not run
	Force   bool     // though most files would go, or the host is on another branch
	Winner  Side     // whose file settles a conflict
	Paths   []string // at or below which Winner counts; none for all
}

// A Result says what was done, or would be. Paths are relative and sorted.
type Result struct {
	Host, Guest []Change // made to that side
	// Conflicts changed on both sides, and are left alone.
	Conflicts []string
	// Held are the guest's changes that a sync never brings to the host.
	Held []Held
	// Committed says that the guest was saved first, as it has lost work.
	Committed bool
	// Refusal is why a dry run would not go through.
	Refusal error
	// Moved lists the guest's paths that changed since the last sync, also ignored
	// ones. MovedAll says that this is not known.
	Moved    []string
	MovedAll bool
	Layout   Layout
}

// A Change is one to a file, a link or a folder.
type Change struct {
	Kind byte // 'A' for added, 'M' for modified, 'D' for deleted
	Path string
}

// Held names a path, with all below it, and the reason.
type Held struct{ Path, Why string }

// List names the first few paths for a message.
func List(paths []string) string {
	const named = 10
	var shown []string
	for _, name := range paths[:min(named, len(paths))] {
		shown = append(shown, fmt.Sprintf("%.200q", name))
	}
	if len(paths) > named {
		shown = append(shown, fmt.Sprintf("and %d more", len(paths)-named))
	}
	return strings.Join(shown, ", ")
}
