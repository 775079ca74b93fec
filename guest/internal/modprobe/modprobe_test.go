package modprobe

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFind(t *testing.T) {
	modules := index{folder: fstest.MapFS{
		"modules.dep":     {Data: []byte("net/a-b.ko: lib/c.ko lib/d.ko\nlib/c.ko: lib/d.ko\nlib/d.ko:\n")},
		"modules.builtin": {Data: []byte("fs/built-in.ko\n")},
		"modules.alias":   {Data: []byte("# comment\n\nalias fs-x c\nalias pci:v[0-3]* c\nalias pci:* d\nalias lost gone\n")},
	}}
	for name, want := range map[string]string{
		"a_b":      "[[net/a-b.ko lib/c.ko lib/d.ko]] true",
		"a-b":      "[[net/a-b.ko lib/c.ko lib/d.ko]] true",
		"fs-x":     "[[lib/c.ko lib/d.ko]] true",
		"pci:v2x":  "[[lib/c.ko lib/d.ko] [lib/d.ko]] true",
		"built_in": "[] true",
		"lost":     "[] false",
		"":         "[] false",
	} {
		if found, err := modules.find(name); fmt.Sprint(found, err == nil) != want {
			t.Errorf("%q gave %v, %v", name, found, err)
		}
	}
}

func TestParse(t *testing.T) {
	for line, want := range map[string]request{
		"-q -- -odd":   {names: []string{"-odd"}, quiet: true},
		"a x=1 y=2":    {names: []string{"a"}, parameters: "x=1 y=2"},
		"-va a b":      {names: []string{"a", "b"}, all: true},
		"--remove a b": {names: []string{"a", "b"}, remove: true},
	} {
		if got, err := parse(strings.Fields(line)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", line, got, err)
		}
	}
	for _, line := range []string{"", "-q", "--show-depends a", "-qxq a"} {
		if _, err := parse(strings.Fields(line)); err == nil {
			t.Errorf("%q was accepted", line)
		}
	}
}
