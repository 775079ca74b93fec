package ext4

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func copyOut(t *testing.T, i *Image) (dir string, err error) {
	dir = filepath.Join(t.TempDir(), "copy")
	check(t, os.Mkdir(dir, 0o700))
	folder, err := os.Open(dir)
	check(t, err)
	defer folder.Close()
	return dir, i.CopyTo(t.Context(), folder)
}

// vmm/container tests what only root can copy.
func TestCopyGoesDeeperThanAPathCan(t *testing.T) {
	const depth = 300
	name := strings.Repeat("n", 50)
	d := format(t, "", 16<<20)
	own := func(path string) []string {
		return []string{"sif " + path + " uid " + strconv.Itoa(os.Geteuid()), "sif " + path + " gid " + strconv.Itoa(os.Getegid())}
	}
	commands := append([]string{"rmdir lost+found"}, own(".")...)
	for range depth {
		commands = append(append(commands, "mkdir "+name, "cd "+name), own(".")...)
	}
	d.debugfs(append(append(commands, "write "+hostFile(t, []byte("bottom"))+" file"), own("file")...)...)
	dir, err := copyOut(t, d.open())
	check(t, err)
	root, err := os.OpenRoot(dir)
	for range depth {
		check(t, err)
		defer root.Close()
		root, err = root.OpenRoot(name)
	}
	check(t, err)
	defer root.Close()
	if content, err := root.ReadFile("file"); string(content) != "bottom" {
		t.Errorf("got %q, %v", content, err)
	}
}

// Whatever a disk holds, a copy ends, stays in its folder, and succeeds only if all can be read.
func FuzzCopy(f *testing.F) {
	victims := newVictims(f)
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		d := victims[int(which)%len(victims)].patch(input)
		i, err := Open(d, int64(len(d.data)))
		if err != nil {
			return
		}
		dir, err := copyOut(t, i)
		if beside, _ := os.ReadDir(filepath.Dir(dir)); len(beside) != 1 {
			t.Errorf("beside the copy there is %v", beside)
		}
		if err == nil {
			_, err = walk(t.Context(), i, 100_000)
			check(t, err)
		}
	})
}
