package backup

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"harness/cas"
)

// leftOut has the patterns of the names in a home that are no part of its state, or
// that are copied in a way of their own. So whatever a feature adds comes along.
func leftOut() []string {
	return []string{"store", "workspaces", "vm", "scratch", "mountable", "trial-*", "damaged-*", "daemon.log*", "start.lock", "lost+found",
		lockFile, markFile, stagingFolder}
}

// Two writes within a tick of the kernel's clock leave a file the same time.
const tick = 20 * time.Millisecond

// A file is one to copy, or a folder.
type file struct {
	name      string // within a home
	path      string // where it can be read, whatever becomes of that name
	info      os.FileInfo
	settled   bool // any later change gives it another time
	isOverlay bool
}

// allocated returns about how many bytes its copy takes.
func (f file) allocated() int64 {
	return min(f.info.Size(), f.info.Sys().(*syscall.Stat_t).Blocks*512)
}

// A source lists a home's files, parents first. A hard link in scratch holds each as
// it is against removal and replacement, and what is appended to it is not copied.
type source struct {
	home, scratch string
	tree          string
	target        os.FileInfo
	began         time.Time
	files         []file
}

func newSource(home, scratch, tree, target string) *source {
	info, _ := os.Stat(target) // If it is gone, the copy will say so.
	return &source{home: home, scratch: scratch, tree: tree, target: info}
}

// addHome runs while no transaction can commit, so it copies nothing.
func (s *source) addHome() (overlays []string, err error) {
	s.began = time.Now()
	entries, err := os.ReadDir(s.home)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		matches := func(pattern string) bool { ok, _ := filepath.Match(pattern, entry.Name()); return ok }
		if !slices.ContainsFunc(leftOut(), matches) {
			if err := s.add(entry.Name()); err != nil {
				return nil, err
			}
		}
	}
	for i, f := range s.files {
		if !f.info.IsDir() && cas.IsOverlay(f.name) {
			s.files[i].isOverlay, overlays = true, append(overlays, f.path)
		}
	}
	return overlays, nil
}

// add follows symbolic links, or the backup would share files with its home. It
// passes over what is deleted meanwhile, and over sockets.
func (s *source) add(name string) error {
	path := filepath.Join(s.home, name)
	if path == s.tree {
		return nil
	}
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&os.ModeSymlink != 0 {
		if path = resolve(path); s.tree != "" && inside(path, s.tree) {
			return nil
		}
		info, err = os.Stat(path)
	}
	switch {
	case err != nil:
	case info.IsDir() && !os.SameFile(info, s.target):
		err = s.addFolder(name, info)
	case info.Mode().IsRegular():
		err = s.addFile(name, path)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (s *source) addFolder(name string, info os.FileInfo) error {
	entries, err := os.ReadDir(filepath.Join(s.home, name))
	s.files = append(s.files, file{name: name, info: info})
	for i := 0; i < len(entries) && err == nil; i++ {
		err = s.add(filepath.Join(name, entries[i].Name()))
	}
	return err
}

func (s *source) addFile(name, path string) error {
	link := filepath.Join(s.scratch, fmt.Sprint(len(s.files)))
	err := os.Link(path, link)
	switch {
	case err == nil:
		path = link
	// Such a file is the user's, on another filesystem or of another owner.
	case !errors.Is(err, syscall.EXDEV) && !errors.Is(err, syscall.EPERM):
		return err
	}
	return s.list(name, path)
}

func (s *source) list(name, path string) error {
	info, err := os.Stat(path)
	if err == nil {
		s.files = append(s.files, file{name: name, path: path, info: info, settled: s.began.Sub(info.ModTime()) > tick})
	}
	return err
}

// addLedgers runs while they are held. Their databases are changed in place, so those are copied.
func (s *source) addLedgers(dirs []string) error {
	if len(dirs) == 0 {
		return nil
	}
	start, parent := len(s.files), filepath.Dir(dirs[0])
	if err := s.list(filepath.Base(parent), parent); err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := s.add(filepath.Join(filepath.Base(parent), filepath.Base(dir))); err != nil {
			return err
		}
	}
	for i := start; i < len(s.files); i++ {
		if f := &s.files[i]; filepath.Ext(f.name) == ".db" && !f.info.IsDir() {
			if err := s.detach(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *source) detach(f *file) error {
	to, err := os.CreateTemp(s.scratch, "copy-")
	if err != nil {
		return err
	}
	err = errors.Join(f.copyTo(to), to.Close())
	f.path = to.Name()
	return err
}

// addStore takes the paths of the store's files, by their names in its folder.
func (s *source) addStore(paths map[string]string) error {
	listed := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		inHome := filepath.Join("store", name)
		for _, dir := range []string{"store", filepath.Dir(inHome)} {
			if !listed[dir] {
				listed[dir] = true
				if err := s.list(dir, s.scratch); err != nil {
					return err
				}
			}
		}
		if err := s.list(inHome, paths[name]); err != nil {
			return err
		}
	}
	return nil
}

// copyTo copies no more than the file had when it was listed.
func (f file) copyTo(to *os.File) error {
	from, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(to, io.LimitReader(from, f.info.Size()))
	return err
}
