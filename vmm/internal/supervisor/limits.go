package supervisor

import "os"

// SetLimits changes those of a running container.
func (c Cgroups) SetLimits(cpus int, memory int64) (err error) {
	open := &openCgroups{legacy: map[string]*os.Root{}}
	if open.unified, err = os.OpenRoot(c.Unified); err != nil {
		return err
	}
	defer open.unified.Close()
	if len(c.Legacy) == 0 {
		return open.limit(cpus, memory)
	}
	for controller, dir := range c.Legacy {
		if open.legacy[controller], err = os.OpenRoot(dir); err != nil {
			return err
		}
		defer open.legacy[controller].Close()
	}
	// Memory alone may never exceed memory with swap, so that rises first.
	_ = set(open.legacy["memory"], "memory.memsw.limit_in_bytes", memory)
	return open.limitLegacy(cpus, memory)
}
