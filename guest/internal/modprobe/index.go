package modprobe

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// An index reads depmod's files as they are needed.
type index struct {
	folder       fs.FS
	dependencies string
}

// find returns each module that a name or an alias stands for, as its file and
// then those that it needs, last first. A module that is built in gives none.
func (x *index) find(name string) (modules [][]string, err error) {
	if x.dependencies == "" {
		text, err := fs.ReadFile(x.folder, "modules.dep")
		if err != nil {
			return nil, fmt.Errorf("the host has no modules for this kernel (%w); stop and start the sandbox to get its current one", err)
		}
		x.dependencies = string(text)
	}
	name = plain(name)
	if files := x.files(name); files != nil {
		return [][]string{files}, nil
	}
	for file := range strings.FieldsSeq(x.read("modules.builtin")) {
		if moduleName(file) == name {
			return nil, nil
		}
	}
	for line := range strings.Lines(x.read("modules.alias")) {
		pattern, module, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "alias "), " ")
		if matches(pattern, name) {
			if files := x.files(plain(module)); files != nil {
				modules = append(modules, files)
			}
		}
	}
	if modules == nil {
		return nil, fmt.Errorf("this kernel has no module %s", name)
	}
	return modules, nil
}

// read takes a missing file for an empty one.
func (x *index) read(name string) string {
	text, _ := fs.ReadFile(x.folder, name)
	return string(text)
}

func (x *index) files(name string) []string {
	for line := range strings.Lines(x.dependencies) {
		if file, needs, ok := strings.Cut(line, ":"); ok && moduleName(file) == name {
			return append([]string{file}, strings.Fields(needs)...)
		}
	}
	return nil
}

func matches(pattern, name string) bool {
	// Nearly all differ at once, and the hyphens of a range must stay.
	if pattern == "" || name == "" || pattern[0] != name[0] {
		return false
	}
	if !strings.Contains(pattern, "[") {
		pattern = plain(pattern)
	}
	matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return matched
}

func moduleName(file string) string { return plain(strings.TrimSuffix(path.Base(file), ".ko")) }

// plain spells a name as the kernel does, for which - and _ are the same.
func plain(name string) string { return strings.ReplaceAll(name, "-", "_") }
