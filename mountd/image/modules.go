package image

import (
	"bytes"
	"context"
	"debug/elf"
	"fmt"
	"path"
	"strings"
	"syscall"

	"harness/fs"
)

// guestModules names the drivers that a guest needs, be they built in or not.
func guestModules() []string {
	return []string{
		"virtio_mmio", "virtio_blk", "virtio_console", "vmw_vsock_virtio_transport", "tun",
		"crc32c_generic", "ext4", "fuse",
	}
}

// A moduleSet is the modules of one kernel package, by name.
type moduleSet struct {
	loadable map[string][]byte
	builtIn  map[string]bool
}

func newModuleSet() moduleSet {
	return moduleSet{loadable: map[string][]byte{}, builtIn: map[string]bool{}}
}

// add takes note of a file of the package, if it is a module or lists some.
func (s moduleSet) add(name string, data []byte) {
	switch base := path.Base(name); {
	case base == "modules.builtin":
		for _, module := range strings.Fields(string(data)) {
			s.builtIn[moduleName(module)] = true
		}
	case strings.HasSuffix(base, ".ko"), strings.Contains(base, ".ko."):
		s.loadable[moduleName(base)] = data
	}
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// inLoadOrder returns the wanted modules, uncompressed, each named so that it
// sorts after those it depends on.
func (s moduleSet) inLoadOrder(ctx context.Context, wanted []string) ([]file, error) {
	var files []file
	seen := map[string]bool{}
	var include func(names []string) error
	include = func(names []string) error {
		for _, name := range names {
			if seen[name] || s.builtIn[name] {
				continue
			}
			seen[name] = true
			data, needs, err := s.open(ctx, name)
			if err != nil {
				return err
			}
			if err := include(needs); err != nil {
				return err
			}
			files = append(files, file{fmt.Sprintf("modules/%02d-%s.ko", len(files), name), data})
		}
		return nil
	}
	err := include(wanted)
	return files, err
}

func (s moduleSet) open(ctx context.Context, name string) (data []byte, needs []string, err error) {
	packed, ok := s.loadable[name]
	if !ok {
		return nil, nil, fs.Errorf(syscall.ENOENT, "the kernel package lacks the module %s", name)
	}
	if data, err = decompress(ctx, packed); err == nil {
		needs, err = moduleDependencies(data)
	}
	if err != nil {
		return nil, nil, fs.Errorf(syscall.ENOEXEC, "cannot read the module %s: %v", name, err)
	}
	return data, needs, nil
}

// moduleDependencies asks the module itself: modules.dep is not in the package.
func moduleDependencies(module []byte) (names []string, err error) {
	object, err := elf.NewFile(bytes.NewReader(module))
	if err != nil {
		return nil, err
	}
	section := object.Section(".modinfo")
	if section == nil {
		return nil, nil
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			for name := range strings.SplitSeq(list, ",") {
				names = append(names, moduleName(name))
			}
		}
	}
	return names, err
}
