package main

import (
	"errors"
	"strings"
)

func renameCommand() command {
	return command{name: "rename", args: "[NAME] NEW-NAME", least: 1, most: 2, run: rename, suggest: []suggester{sandboxNames, oneOf()},
		summary: "give a sandbox another name",
		about: `It keeps its ID, history, processes and settings, and its guest's host name
follows. If it was the current sandbox, it still is.`,
		examples: "harness rename web\nharness rename try2 winner", flags: outputFlags("its name, and no progress")}
}

func rename(c *call) error {
	named, name := "", c.arg(0)
	if len(c.args) == 2 {
		named, name = c.arg(0), c.arg(1)
	}
	s, err := c.connectTo(named)
	if err != nil {
		return err
	}
	old, err := s.Sandbox(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	progress := c.progress(waiting)
	box, err := s.Rename(c.ctx(), old.ID, strings.TrimSuffix(name, "/"))
	progress.stop()
	if err != nil {
		return err
	}
	if s.current() == old.Name {
		err = s.setCurrent(box.Name)
	}
	printNotes(c, box.Notes...)
	return errors.Join(err, printResult(c, box, box.Name))
}
