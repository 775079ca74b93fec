package launch

import (
	"os"

	"golang.org/x/sys/unix"
)

// A Prefetch names parts of a file that the program will soon read.
type Prefetch struct {
	Path   string
	Ranges []Range
}

// A Range is a part of a file.
type Range struct{ Offset, Length int64 }

// NewPrefetch takes the vmm package's extents, which it can't name: that package imports this one.
func NewPrefetch[Extent ~struct{ Offset, Length int64 }](path string, extents []Extent) Prefetch {
	// Linux reads no more than this for one piece of advice.
	const most = 128 << 10
	p := Prefetch{Path: path}
	for _, extent := range extents {
		for rest := Range(extent); rest.Length > 0; rest = (Range{rest.Offset + most, rest.Length - most}) {
			p.Ranges = append(p.Ranges, Range{rest.Offset, min(rest.Length, most)})
		}
	}
	return p
}

// start has the host read them while the program starts. It is only advice, so
// it reports no error.
func (p Prefetch) start() {
	if len(p.Ranges) == 0 {
		return
	}
	file, err := os.Open(p.Path)
	if err != nil {
		return
	}
	defer file.Close()
	for _, r := range p.Ranges {
		_ = unix.Fadvise(int(file.Fd()), r.Offset, r.Length, unix.FADV_WILLNEED)
	}
}
