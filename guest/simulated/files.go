package simulated

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"syscall"
)

func (g *Guest) volumeOf(path string) (*volume, Device) {
	if strings.HasPrefix(path, "/dev/shm/") {
		return &g.RAM, g.hardware.Memory
	}
	return &g.Root, g.hardware.Disk
}

func (g *Guest) readFile(path string) ([]byte, error) {
	switch path {
	case "/proc/cpuinfo":
		var text []byte
		for cpu := range g.hardware.CPUs {
			text = fmt.Appendf(text, "processor\t: %d\n\n", cpu)
		}
		return text, nil
	case "/proc/meminfo":
		return fmt.Appendf(nil, "MemTotal: %d kB\n", g.hardware.Memory.Size()>>10), nil
	}
	v, device := g.volumeOf(path)
	place, ok := v.Files[path]
	if !ok {
		return nil, fmt.Errorf("%s: %w", path, syscall.ENOENT)
	}
	return place.read(device)
}

func (g *Guest) writeFile(path string, data []byte, appending bool) error {
	switch path {
	case "/dev/null", "/proc/sys/vm/drop_caches":
		return nil
	case "/proc/sysrq-trigger":
		return g.trigger(string(bytes.TrimSpace(data)))
	}
	if appending {
		old, err := g.readFile(path)
		if err != nil && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		data = append(old, data...)
	}
	v, device := g.volumeOf(path)
	return v.write(device, path, data)
}

func (g *Guest) trigger(key string) error {
	switch key {
	case "b":
		g.end = errors.New("the guest rebooted")
	case "c":
		g.panicIf(errors.New("sysrq triggered crash"))
	default:
		return syscall.EINVAL
	}
	return nil
}
