package image

import (
	"bytes"
	"debug/elf"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
)

// guestModules names the drivers that a guest needs, be they built in or not.
func guestModules() []string {
	return []string{
		"virtio_mmio", "virtio_blk", "virtio_console", "virtio_balloon", "vmw_vsock_virtio_transport", "tun",
		"crc32c_generic", "ext4", "fuse",
	}
}

// A moduleSet is the modules of one kernel, by name.
type moduleSet struct {
	paths   map[string]string
	builtIn map[string]bool
}

// loadModules returns the wanted modules of a folder like /lib/modules/RELEASE,
// ready for an initramfs.
func loadModules(dir string, wanted []string) ([]file, error) {
	s := moduleSet{paths: map[string]string{}, builtIn: map[string]bool{}}
	builtIn, err := os.ReadFile(filepath.Join(dir, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	for module := range strings.FieldsSeq(string(builtIn)) {
		s.builtIn[moduleName(module)] = true
	}
	err = filepath.WalkDir(dir, func(name string, _ os.DirEntry, err error) error {
		if strings.HasSuffix(name, ".ko") {
			s.paths[moduleName(name)] = name
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.inLoadOrder(wanted)
}

func moduleName(file string) string {
	name, _, _ := strings.Cut(path.Base(file), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

// inLoadOrder returns the wanted modules, each named so that it
// sorts after those it depends on.
func (s moduleSet) inLoadOrder(wanted []string) ([]file, error) {
	var files []file
	seen := map[string]bool{}
	var include func(names []string) error
	include = func(names []string) error {
		for _, name := range names {
			if seen[name] || s.builtIn[name] {
				continue
			}
			seen[name] = true
			data, needs, err := s.open(name)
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

func (s moduleSet) open(name string) (data []byte, needs []string, err error) {
	location, ok := s.paths[name]
	if !ok {
		return nil, nil, fs.Errorf(syscall.ENOENT, "the kernel package lacks the module %s", name)
	}
	if data, err = os.ReadFile(location); err == nil {
		needs, err = moduleDependencies(data)
	}
	if err != nil {
		return nil, nil, fs.Errorf(syscall.ENOEXEC, "cannot read the module %s: %v", name, err)
	}
	return data, needs, nil
}

// moduleDependencies asks the module itself what it needs.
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
