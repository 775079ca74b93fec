package checkup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A folder is the mounted tree's root, or a sandbox in it.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) ctl(format string, args ...any) error {
	err := os.WriteFile(f.path("ctl"), fmt.Appendf(nil, format+"\n", args...), 0)
	if err == nil {
		return nil
	}
	if said, _ := os.ReadFile(f.path("err")); len(said) > 0 {
		return errors.New(strings.TrimSpace(string(said)))
	}
	return err
}

// exec runs a script that prints nothing unless it fails.
func (f folder) exec(script string) error {
	file, err := os.OpenFile(f.path("exec"), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.WriteString(script + "\n"); err != nil {
		return err
	}
	output, err := io.ReadAll(file)
	if len(output) > 0 {
		return fmt.Errorf("the guest said %.300q", bytes.TrimSpace(output))
	}
	return err
}

// run carries bytes to a script and back.
func (f folder) run(script string, input []byte) ([]byte, error) {
	var complaint strings.Builder
	command := exec.Command(f.path("run"), "sh", "-ec", script)
	command.Stdin, command.Stderr = bytes.NewReader(input), &complaint
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %s", script, cmp.Or(strings.TrimSpace(complaint.String()), err.Error()))
	}
	return output, nil
}

// compare says where got first differs from want.
func compare(what string, got, want []byte) error {
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			return fmt.Errorf("%s differs from what was committed, first at byte %d", what, i)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("%s has %d bytes, and %d were committed", what, len(got), len(want))
	}
	return nil
}
