package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// A bare is runc or runsc as it is run by hand, on a folder that holds a static busybox.
type bare struct {
	b       bench
	command []string
	bundle  string
}

// newBare takes the runtime's own default spec. The command is the runtime and its flags.
func newBare(b bench, first []string, command ...string) bare {
	r := bare{b, append(command, "--root", b.TempDir()), b.TempDir()}
	runTool(b, "sh", "-ec", `cd "$0"; "$1" spec; mkdir -p rootfs/bin rootfs/root; cp "$(command -v busybox)" rootfs/bin
		for name in sh true sleep head date; do ln -s busybox rootfs/bin/$name; done`, r.bundle, command[0])
	path := filepath.Join(r.bundle, "config.json")
	text, err := os.ReadFile(path)
	must(b, err)
	var spec specs.Spec
	must(b, json.Unmarshal(text, &spec))
	spec.Process.Terminal, spec.Process.Args, spec.Root.Readonly = false, first, false
	if filepath.Base(command[0]) == "runsc" {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/dev/shm", Type: "tmpfs", Source: "tmpfs"})
	}
	text, err = json.Marshal(spec)
	must(b, err)
	must(b, os.WriteFile(path, text, 0o600))
	return r
}

// run prints to a file, since a detached guest would keep a pipe open.
func (r bare) run(args ...string) {
	log, err := os.Create(filepath.Join(r.bundle, "log"))
	must(r.b, err)
	defer log.Close()
	command := exec.Command(r.command[0], append(r.command[1:len(r.command):len(r.command)], args...)...)
	command.Dir, command.Stdout, command.Stderr = r.bundle, log, log
	if err := command.Run(); err != nil {
		said, _ := os.ReadFile(log.Name())
		r.b.Fatalf("%s: %v\n%s", command, err, said)
	}
}
