package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/mountd/wire"
)

const aboutRefs = `A REF is a branch, a commit's ID or 4 or more of its first digits, or HEAD, with
~N after it to go back N commits, or NAME@ before it for another sandbox's.`

func commitCommand() command {
	return command{name: "commit", args: "[-m MESSAGE]", most: -1, run: commit,
		summary:  "save memory, processes and disk as of this instant",
		about:    "Prints the commit's ID, and advances the branch. The sandbox carries on. Of a container it saves the disk alone.",
		examples: `harness commit -m "before the risky part"`,
		flags: outputFlags("its ID, and no progress",
			&cli.GenericFlag{Name: "message", Aliases: []string{"m"}, Value: new(repeated), Usage: "describe it with `MESSAGE`; each further one is a paragraph"},
			switchFlag("all", "a", "change nothing, as a commit always saves everything"),
			&cli.BoolFlag{Name: "allow-empty", Aliases: []string{"allow-empty-message", "no-verify"}, Hidden: true}, // more of git's that change nothing
			&cli.StringFlag{Name: "if-head", Usage: "fail unless head is still `ID`"})}
}

func commit(c *call) error {
	message := strings.Join(slices.DeleteFunc(c.all("message"), func(paragraph string) bool { return paragraph == "" }), "\n\n")
	switch {
	case c.IsSet("if-head") && c.String("if-head") == "":
		return c.misuse("--if-head is empty")
	case c.IsSet("message") && len(c.args) > 0:
		return c.misuse("put a message of several words in quotes; a commit takes no paths")
	case len(c.args) > 0:
		message = strings.Join(c.args, " ")
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	progress := c.progress("committing")
	made, err := s.Commit(c.ctx(), s.sandbox, wire.Commit{Message: message, IfHead: c.String("if-head")})
	progress.stop()
	if err != nil {
		return err
	}
	if made.Note != "" {
		printNotes(c, made.Note)
	}
	return printResult(c, made, made.ID)
}

func branchCommand() command {
	return command{name: "branch", args: "[-f] NAME [REF], or -d NAME", most: 2, suggest: []suggester{branchNames, refNames},
		summary:  "make, move or delete a branch",
		about:    "The branch starts at REF or head, and is not switched to. Without a name, this\nlists the branches.\n\n" + aboutRefs,
		examples: "harness branch safe\nharness branch -f main try3@HEAD\nharness branch -d safe",
		flags: outputFlags("the names, when listing",
			switchFlag("force", "f", "move it if it exists, and check it out if it is the current one"),
			switchFlag("delete", "d D", "delete it, and leave its commits")),
		run: branch}
}

func branch(c *call) error {
	switch {
	case len(c.args) == 0 && (c.Bool("force") || c.Bool("delete")):
		return c.misuse("the branch's name is missing")
	case len(c.args) == 0:
		return branches(c)
	case c.Bool("delete") && len(c.args) > 1:
		return c.misuse("-d takes one name")
	case c.Bool("delete"):
		return c.changeBranch("deleted", func(s session) error { return s.DeleteBranch(c.ctx(), s.sandbox, c.arg(0)) })
	case c.Bool("force"):
		return c.changeBranch("moved", func(s session) error {
			return errorOf(s.MakeBranch(c.ctx(), s.sandbox, wire.NewBranch{Name: c.arg(0), Ref: c.arg(1), Force: true}))
		})
	}
	return c.makeBranch("branching", wire.NewBranch{Name: c.arg(0), Ref: c.arg(1)})
}

// changeBranch says how to put back the branch that the first argument names, if there was one.
func (c *call) changeBranch(done string, change func(session) error) error {
	var before []wire.Branch
	err := c.onChosen("branching", func(s session) (err error) {
		if before, err = s.Branches(c.ctx(), s.sandbox); err != nil {
			return err
		}
		return change(s)
	})
	for _, old := range before {
		if err != nil || old.Name != c.arg(0) {
			continue
		}
		undo := fmt.Sprintf("branch -f %s %s", old.Name, shortID(old.SnapshotID))
		if old.Current {
			undo = "checkout -" // which also brings back the uncommitted work
		}
		printNotes(c, fmt.Sprintf("%s %s, which was at %s; harness %s undoes that", done, old.Name, shortID(old.SnapshotID), undo))
	}
	return err
}

func (c *call) makeBranch(doing string, request wire.NewBranch) error {
	return c.onChosen(doing, func(s session) error { return errorOf(s.MakeBranch(c.ctx(), s.sandbox, request)) })
}

func branchesCommand() command {
	return command{name: "branches", run: branches, flags: outputFlags("their names"),
		summary: "list the branches", about: "A star marks the current one.", examples: "harness branches"}
}

func branches(c *call) error {
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	all, err := s.Branches(c.ctx(), s.sandbox)
	if err != nil {
		return err
	}
	return printList(c, all, func(b wire.Branch) string { return b.Name },
		table(all, nil, func(b wire.Branch) []string { return []string{marked(b.Current, b.Name), shortID(b.SnapshotID)} }))
}

func checkoutCommand() command {
	return command{name: "checkout", args: "[-f] [--boot] REF, or -b NAME [REF]", least: 1, most: 2, suggest: []suggester{refNames},
		summary: "put the machine back at a commit",
		about: `Files, memory and processes all go back. The state that is left is saved first, so
checkout - undoes it. A branch's name switches to it; an ID detaches.` + "\n\n" + aboutRefs,
		examples: "harness checkout safe\nharness checkout HEAD~2\nharness checkout -\nharness checkout -b try",
		flags: quietFlags(switchFlag("force", "f", "do not save the state that is left"),
			switchFlag("boot", "", "boot afresh from the commit's disk"),
			switchFlag("branch", "b", "switch to a new branch, and leave the machine as it is")),
		run: checkout}
}

func checkout(c *call) error {
	switch {
	case c.Bool("branch") && (c.Bool("force") || c.Bool("boot")):
		return c.misuse("-b goes with no other option")
	case c.Bool("branch"):
		return c.makeBranch("checking out", wire.NewBranch{Name: c.arg(0), Ref: c.arg(1), Switch: true})
	case len(c.args) > 1:
		return c.misuse("give one ref")
	}
	request := wire.Checkout{Target: c.arg(0), Force: c.Bool("force"), Boot: c.Bool("boot")}
	var box wire.Sandbox
	err := c.onChosen("checking out", func(s session) (err error) {
		box, err = s.Checkout(c.ctx(), s.sandbox, request)
		return err
	})
	printNotes(c, box.Notes...)
	return err
}
