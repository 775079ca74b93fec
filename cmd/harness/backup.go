package main

import (
	"fmt"
	"os"
	"path/filepath"

	"harness/mountd"
	"harness/mountd/wire"
)

func backupCommand() command {
	return command{name: "backup", args: "[-f] DIR", least: 1, most: 1, run: backUp, summary: "copy the home to a folder, or bring that copy up to date",
		about: `Sandboxes keep running meanwhile. The folder is on the daemon's host, and opens
as a home. Sandboxes that were running boot there, with their files as they were.`,
		examples: "harness backup /mnt/usb/harness\ncp -a /mnt/usb/harness restored && HARNESS_HOME=restored harness ls",
		flags:    quietFlags(switchFlag("force", "f", "replace a backup that was opened as a home, or written by another copy"))}
}

func backUp(c *call) error {
	if c.arg(0) == "" { // a script's unset variable must not mean the current folder
		return c.misuse("the folder's name is empty")
	}
	s, err := c.connect()
	if err != nil {
		return err
	}
	request := wire.Backup{Dir: c.arg(0), Force: c.Bool("force")}
	if s.url == "" {
		if request.Dir, err = filepath.Abs(request.Dir); err != nil {
			return err
		}
	}
	progress := c.progress("backing up")
	result, err := s.Backup(c.ctx(), request)
	progress.stop()
	if err == nil && !c.Bool("quiet") {
		fmt.Printf("%s: copied %.1f of %.1f MiB\n", result.Dir, float64(result.Copied)/(1<<20), float64(result.Size)/(1<<20))
	}
	return err
}

func repairCommand() command {
	return command{name: "repair", summary: "rebuild the store's index, and say what could not be saved",
		about: `It works on this host's home, which no daemon may be using. It reads the whole
store, moves aside what it replaces, and is safe to interrupt.`,
		examples: "harness shutdown; harness repair",
		run: func(c *call) error {
			home, err := mountd.OpenHome()
			if err != nil {
				return err
			}
			return mountd.Repair(c.ctx(), home, os.Stdout)
		}}
}
