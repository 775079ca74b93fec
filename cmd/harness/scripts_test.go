package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// TestScripts drives real guests through the real mount, from a shell.
// lib.bash says what a script may rely on.
func TestScripts(t *testing.T) {
	dir, err := filepath.Abs("../../testdata/e2e")
	must(t, err)
	scripts, err := filepath.Glob(filepath.Join(dir, "*.sh"))
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts in %s: %v", dir, err)
	}
	shared := newSite(t)
	shared.start(t)
	// Scripts with a daemon of their own run beside the others, as an emulated guest takes one core.
	var lanes sync.WaitGroup
	defer lanes.Wait()
	for _, ownDaemon := range []bool{true, false} {
		lanes.Go(func() {
			for _, script := range scripts {
				name := strings.TrimSuffix(filepath.Base(script), ".sh")
				if strings.HasPrefix(name, "daemon-") != ownDaemon {
					continue
				}
				t.Run(name, func(t *testing.T) {
					if ownDaemon {
						newSite(t).runScript(t, script, name)
						return
					}
					defer shared.runShell(t, name, `for box in "$H/$BOX"*/; do [ ! -d "$box" ] || echo rm "$(basename "$box")" >"$H/ctl"; done`)
					shared.runScript(t, script, name)
				})
			}
		})
	}
}

func (s site) runScript(t *testing.T, script, box string) {
	s.runShell(t, box, `. "$E2E/lib.bash"; . "$1"`, script)
}

func (s site) runShell(t *testing.T, box, text string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute*time.Duration(slowness()))
	defer cancel()
	dir, err := filepath.Abs("../../testdata/e2e")
	must(t, err)
	// A file, since a pipe would stay open in whatever the script left running.
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	defer output.Close()
	shell := exec.CommandContext(ctx, "bash", slices.Concat([]string{"-c", text, "bash"}, args)...)
	shell.Dir, shell.Stdout, shell.Stderr = t.TempDir(), output, output
	shell.Env = slices.Concat(s.env, []string{"BOX=" + box, "E2E=" + dir})
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, shell.Start())
	err = shell.Wait()
	_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
	if err != nil {
		printed, _ := os.ReadFile(output.Name())
		t.Errorf("%v\n%s", err, printed[max(0, len(printed)-8000):])
	}
}
