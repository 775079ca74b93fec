package mirror

import (
	"context"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/fs"
)

// A Layout is what a scan has learnt of the host's folder.
type Layout struct {
	Nested []string // the folders below the top that are repositories
	// LeftOut has the paths that the rules keep from the guest. A folder ends with a slash.
	LeftOut []string
	// Guarded are those of LeftOut that only the guards keep out.
	Guarded []string
	NoGit   bool // a .harnessignore names .git
}

// LeftOut says how much the guest was not given.
type LeftOut struct {
	Files   int
	Bytes   int64
	More    bool     // the count stopped early
	Tracked []string // those that git's history holds all the same
}

func (s *scan) layout() (Layout, error) {
	noGit, err := s.filter.user.Names(".git", true)
	if err != nil {
		return Layout{}, err
	}
	guarded, err := s.guardedOnly()
	return Layout{s.filter.project.nested(), s.leftOut, guarded, noGit}, err
}

// measureLeftOut counts what it can read.
func (s *scan) measureLeftOut(ctx context.Context) (sum LeftOut) {
	for queue := slices.Clone(s.leftOut); len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		if sum.More = sum.Files+len(queue) > 2*maxFiles; sum.More {
			break
		}
		dir, isFolder := strings.CutSuffix(queue[0], "/")
		if isFolder {
			queue = append(queue, s.measureFolder(dir, &sum)...)
		} else if st, err := s.host.stat(dir); err == nil {
			sum.Files, sum.Bytes = sum.Files+1, sum.Bytes+st.Size
		}
	}
	if repo := s.filter.project.repos["."]; repo != nil && repo.Tracked != nil && len(s.leftOut) > 0 {
		tracked, _ := repo.Tracked()
		for _, name := range s.leftOut {
			whole := strings.TrimPrefix(repo.Prefix+"/"+name, "/")
			at, found := slices.BinarySearch(tracked, whole)
			if found || strings.HasSuffix(whole, "/") && at < len(tracked) && strings.HasPrefix(tracked[at], whole) {
				sum.Tracked = append(sum.Tracked, name)
			}
		}
	}
	return sum
}

// measureFolder counts its files, and returns its folders.
func (s *scan) measureFolder(dir string, sum *LeftOut) (folders []string) {
	file, err := s.host.openFolder(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(0)
	for _, name := range names {
		var st unix.Stat_t
		switch {
		case unix.Fstatat(int(file.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil:
		case st.Mode&syscall.S_IFMT == syscall.S_IFDIR:
			folders = append(folders, join(dir, name)+"/")
		default:
			sum.Files, sum.Bytes = sum.Files+1, sum.Bytes+st.Size
		}
	}
	return folders
}

// Filter returns the rules by which a sync would judge the paths of a guest's
// folder. They can be used until release is called.
func (all *Ledgers) Filter(ctx context.Context, folder string, include []string, guest fs.Dir) (excludes func(name string, isFolder bool) (bool, error), release func(), err error) {
	at, err := all.visit(ctx, folder)
	if err != nil {
		return nil, nil, err
	}
	defer at.ledger.close()
	f, err := at.newFilter(ctx, at.project, include)
	if err != nil {
		at.host.close()
		return nil, nil, err
	}
	f.addGuest(guest)
	return func(name string, isFolder bool) (bool, error) {
		return f.guestExcludes(name, isFolder, at.host.has(name))
	}, at.host.close, nil
}
