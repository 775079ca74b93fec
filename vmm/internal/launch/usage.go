package launch

import (
	"fmt"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
)

// A Usage is what a machine takes of its host.
type Usage struct {
	CPU    time.Duration // since it started, on all processors
	Memory int64         // that is resident
	Shared int64         // the part of Memory that other machines may map too
}

// Usage implements vmm.Meter. It reads only counters, so it costs the same for a guest of any size.
func (p *Process) Usage() (Usage, error) {
	process, err := procfs.NewProc(p.Pid())
	if err != nil {
		return Usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	// Had it ended, its ID might have been another's.
	if err := p.process.Signal(syscall.Signal(0)); err != nil {
		return Usage{}, fmt.Errorf("%s can't be measured: %w", p.name, err)
	}
	return Usage{CPU: time.Duration(stat.CPUTime() * float64(time.Second)), Memory: int64(status.VmRSS), Shared: int64(status.RssFile)}, nil
}
