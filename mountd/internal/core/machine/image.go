package machine

import (
	"context"
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"harness/cas"
	"harness/vmm"
)

// Images provides what a new sandbox boots from.
type Images interface {
	// Kernel also returns a digest that changes with the kernel or init.
	Kernel(ctx context.Context) (kernel vmm.Kernel, digest string, err error)
	// Image includes what the capabilities add, which are among Capabilities.
	Image(ctx context.Context, name string, capabilities []string) (Image, error)
	Capabilities() []Capability
}

// An Image is a root filesystem.
type Image struct {
	Name      string // differs from the one asked for if capabilities added to it
	Start     string // a script that runs after every boot
	Digest    string
	Env       []string
	WorkDir   string
	User      string
	MinDisk   int64
	WriteDisk func(ctx context.Context, size int64, path string) error
	// Stored, if it is not zero, is the disk itself.
	Stored cas.Root
}

func (p *Pool) importDisk(tx *cas.Tx, image Image, size int64, path string) (cas.Root, error) {
	if image.Stored != (cas.Root{}) {
		return image.Stored, nil
	}
	if err := image.WriteDisk(p.ctx, size, path); err != nil {
		return cas.Root{}, err
	}
	file, err := os.Open(path)
	if err != nil {
		return cas.Root{}, err
	}
	defer file.Close()
	extents, err := dataExtents(file)
	if err != nil {
		return cas.Root{}, err
	}
	return tx.WriteTree(cas.Empty(size), size, file, extents)
}

// dataExtents lists the chunks of a sparse file that are not holes.
func dataExtents(file *os.File) ([]cas.Extent, error) {
	var extents []cas.Extent
	for end := int64(0); ; {
		start, err := file.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, syscall.ENXIO) {
			return extents, nil
		}
		if err == nil {
			end, err = file.Seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return nil, err
		}
		start, end = start/cas.ChunkSize*cas.ChunkSize, (end+cas.ChunkSize-1)/cas.ChunkSize*cas.ChunkSize
		extents = append(extents, cas.Extent{Offset: start, Length: end - start})
	}
}
