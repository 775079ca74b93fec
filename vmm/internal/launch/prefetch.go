package launch

import (
	"os"

	"golang.org/x/sys/unix"
)

// A Prefetch names parts of a file that the program will soon read.
type Prefetch struct {
	Path   string
	Ranges [][2]int64 // offset and length
}

// Add appends a range.
func (p *Prefetch) Add(offset, length int64) {
	// Linux reads no more than this for one piece of advice.
	const most = 128 << 10
	for ; length > 0; offset, length = offset+most, length-most {
		p.Ranges = append(p.Ranges, [2]int64{offset, min(length, most)})
	}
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
		_ = unix.Fadvise(int(file.Fd()), r[0], r[1], unix.FADV_WILLNEED)
	}
}
