package ext4

import (
	"context"
	"maps"
	"slices"
	"syscall"
)

const (
	// A file's folder usually has an inode number a little below its own.
	nearbyInodes = 4096
	// The walk from the root moves one folder for this many nearby inodes.
	inodesPerStep = 64
)

// A search finds the folders that lead to some files and folders. A folder names
// its parent, but a file has to be looked for: in the changed folders, then in
// turn among nearby inodes and by a walk of all folders, shallow ones first.
type search struct {
	image   *Image
	budget  *budget
	folders []uint32
	missing map[uint32]uint32 // for each file, how many of its names are not yet found

	relevant map[uint32]bool
	parents  map[uint32]uint32 // of the folders that have been searched
	queue    []uint32          // of the walk
	queued   map[uint32]bool
}

func newSearch(i *Image, budget *budget) *search {
	return &search{
		image:    i,
		budget:   budget,
		missing:  map[uint32]uint32{},
		relevant: map[uint32]bool{rootInode: true},
		parents:  map[uint32]uint32{},
		queue:    []uint32{rootInode},
		queued:   map[uint32]bool{rootInode: true},
	}
}

func (s *search) addFolder(number uint32) { s.folders = append(s.folders, number) }

func (s *search) addFile(n *inode) {
	s.missing[n.number] = n.links()
	s.relevant[n.number] = true
}

// run returns what was added, and every folder above it.
func (s *search) run(ctx context.Context) (map[uint32]bool, error) {
	holders := s.folders
	for _, number := range holders {
		if err := s.searchUpwards(ctx, number); err != nil {
			return nil, err
		}
	}
	for _, file := range slices.Sorted(maps.Keys(s.missing)) {
		if err := s.findNames(ctx, file); err != nil {
			return nil, err
		}
	}
	for _, number := range s.folders {
		for ; !s.relevant[number]; number = s.parents[number] {
			s.relevant[number] = true
		}
	}
	return s.relevant, nil
}

func (s *search) findNames(ctx context.Context, file uint32) error {
	lowest := file - min(file, nearbyInodes)
	for nearby := file - 1; s.missing[file] > 0 && len(s.queue) > 0; {
		for range inodesPerStep {
			if nearby <= lowest || s.missing[file] == 0 {
				break
			}
			if err := s.searchIfFolder(ctx, nearby); err != nil {
				return err
			}
			nearby--
		}
		if s.missing[file] > 0 {
			if err := s.walkOneFolder(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *search) searchIfFolder(ctx context.Context, number uint32) error {
	raw, err := s.image.record(number)
	if n := (inode{raw: raw}); raw == nil || !n.isFolder() || n.links() == 0 {
		return err
	}
	return s.searchUpwards(ctx, number)
}

// searchUpwards searches a folder and those above it.
func (s *search) searchUpwards(ctx context.Context, number uint32) error {
	for {
		if _, searched := s.parents[number]; searched {
			return nil
		}
		f, err := s.searchFolder(ctx, number)
		if err != nil {
			return err
		}
		number = f.parent
	}
}

func (s *search) walkOneFolder(ctx context.Context) error {
	f, err := s.searchFolder(ctx, s.queue[0])
	if err != nil {
		return err
	}
	s.queue = s.queue[1:]
	for _, e := range f.entries {
		if e.fileType == syscall.S_IFDIR && !s.queued[e.inode] {
			s.queue, s.queued[e.inode] = append(s.queue, e.inode), true
			if err := s.budget.keep(0); err != nil {
				return err
			}
		}
	}
	return nil
}

// searchFolder lists a folder and, the first time, counts the names in it.
func (s *search) searchFolder(ctx context.Context, number uint32) (*folder, error) {
	n, err := s.image.inodeOfType(number, syscall.S_IFDIR)
	if err != nil {
		return nil, err
	}
	f, err := s.image.folder(ctx, n)
	if err != nil {
		return nil, err
	}
	if err := s.budget.spend(ctx, n.size()/s.image.blockSize); err != nil {
		return nil, err
	}
	if _, searched := s.parents[number]; searched {
		return f, nil
	}
	s.parents[number] = f.parent
	holds := false
	for _, e := range f.entries {
		if count, wanted := s.missing[e.inode]; wanted {
			s.missing[e.inode], holds = max(count, 1)-1, true
		}
	}
	if holds {
		s.addFolder(number)
	}
	return f, s.budget.keep(0)
}
