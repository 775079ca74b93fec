package main

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/fs/atomicfile"
	"harness/mountd/wire"
)

func exportCommand() command {
	return command{name: "export", args: "[-o FILE] [NAME | [NAME@]REF]", most: 1, run: export, suggest: []suggester{refNames},
		summary: "write a history, a commit or its files as one file",
		about: `Without REF the file holds all branches; with it, that one commit. harness import
reads either. --format tar and oci give the files of REF, or of head, as a root
filesystem or an image.`,
		examples: "harness export -o box.harness\nharness export HEAD | ssh other harness import -\nharness export --format oci HEAD~1 | docker load",
		flags: quietFlags(&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Usage: "write to `FILE`", DefaultText: "stdout"},
			&cli.StringFlag{Name: "format", Usage: "write `FORMAT`: harness, tar or oci", DefaultText: "harness"})}
}

func export(c *call) error {
	path := cmp.Or(c.String("output"), "-")
	if path == "-" && isTerminal(os.Stdout) {
		return c.misuse("give -o FILE, or redirect stdout")
	}
	s, ref, err := c.exportSubject()
	if err != nil {
		return err
	}
	progress := c.progress("exporting")
	var notes []string
	defer func() {
		progress.stop()
		printNotes(c, notes...)
	}()
	write := func(w io.Writer) (err error) {
		notes, err = s.Export(c.ctx(), s.sandbox, ref, c.String("format"), io.MultiWriter(w, progress))
		return err
	}
	if path == "-" {
		return write(os.Stdout)
	}
	return writeWhole(path, write)
}

// exportSubject takes a word without @ for a sandbox, if there is one of that name.
func (c *call) exportSubject() (s session, ref string, err error) {
	name, ref, qualified := strings.Cut(c.arg(0), "@")
	if !qualified && name != "" {
		if s, err = c.connect(); err != nil {
			return s, "", err
		}
		if _, err := s.Sandbox(c.ctx(), strings.TrimSuffix(name, "/")); err != nil || c.IsSet("sandbox") && c.String("sandbox") != name {
			name, ref = "", name
		}
	}
	s, err = c.connectTo(name)
	return s, ref, err
}

// writeWhole replaces a plain file only once all is written. A device or a pipe it just writes to.
func writeWhole(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(path, "/dev/") {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return cmp.Or(write(file), file.Close())
	}
	return atomicfile.Stream(path, 0o600, write)
}

func importCommand() command {
	return command{name: "import", args: "FILE [NEW-NAME]", least: 1, most: 2, flags: arrivalFlags(),
		summary:  "run an exported sandbox, and make it the current one",
		about:    "FILE may be - for stdin. Its processes go on where they were committed.",
		examples: "harness import box.harness\nharness import --boot box.harness copy",
		run: func(c *call) (err error) {
			file := os.Stdin
			if c.args[0] != "-" {
				if file, err = os.Open(c.args[0]); err != nil {
					return err
				}
				defer file.Close()
			}
			if info, err := file.Stat(); err == nil && info.IsDir() {
				return c.misuse("FILE is a folder; for one that was pushed to, use remote add and clone")
			}
			return c.arrive("importing", func(s session, order wire.Clone, progress *progress) (wire.Sandbox, error) {
				return s.Import(c.ctx(), io.TeeReader(file, progress), order)
			})
		}}
}
