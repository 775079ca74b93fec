package main

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// tell runs one ctl command on a sandbox: the named one, or else the chosen one.
func (c *call) tell(named, doing string, words ...string) error {
	s, err := c.connectTo(named)
	if err != nil {
		return err
	}
	defer c.progress(doing).stop()
	return s.Ctl(c.ctx(), s.sandbox, shellquote.Join(words...))
}

func (c *call) tellRoot(doing, lines string) error {
	s, err := c.connect()
	if err != nil {
		return err
	}
	defer c.progress(doing).stop()
	return s.Ctl(c.ctx(), "", lines)
}

// switches returns those of the named flags that are on, as ctl spells them.
func (c *call) switches(spellings map[string]string) []string {
	var on []string
	for name, spelling := range spellings {
		if c.Bool(name) {
			on = append(on, spelling)
		}
	}
	slices.Sort(on)
	return on
}

func lifecycleCommands() []command {
	verb := func(name, doing, summary, about string) command {
		return command{name: name, args: "[NAME]", most: 1, summary: summary, about: about, flags: quietFlags(),
			examples: "harness " + name + "\nharness " + name + " my-sandbox", suggest: []suggester{sandboxNames},
			run: func(c *call) error { return c.tell(c.arg(0), doing, name) }}
	}
	return []command{
		verb("pause", "pausing", "save a sandbox and end its VMM", "It then costs no CPU and no memory. Any use resumes it."),
		verb("resume", "resuming", "wake a paused sandbox", "Its processes go on where they were."),
		verb("stop", "stopping", "shut a sandbox's guest down", "Its disk and its history stay. Its processes do not."),
		verb("start", "starting", "boot a stopped sandbox", "It boots from the disk as it was left."),
	}
}

func setCommand() command {
	return command{name: "set", args: "KEY VALUE", least: 1, most: 2, summary: "change a sandbox's setting",
		about:    "autocommit on commits after every job. idle 10m pauses the sandbox when it has\ngone unused for that long. timeout 30m ends jobs that give no limit. push on pushes\nits clone when it is closed or removed. Each can be off. net is its network policy.",
		examples: "harness set autocommit on\nharness set idle 10m",
		suggest:  []suggester{oneOf("autocommit", "idle", "timeout", "push", "net"), oneOf("on", "off")},
		run: func(c *call) error {
			return c.tell("", "waiting for the sandbox", append([]string{"set"}, c.args...)...)
		}}
}

func gcCommand() command {
	return command{name: "gc", summary: "give back the disk space that no commit needs", flags: quietFlags(),
		about: "Sandboxes keep running meanwhile.", examples: "harness prune && harness gc",
		run: func(c *call) error { return c.tellRoot("collecting", "gc") }}
}

func checkCommand() command {
	return command{name: "check", summary: "verify every commit and chunk", flags: quietFlags(),
		about: "It fails, and names them, if any are damaged.", examples: "harness check",
		run: func(c *call) error { return c.tellRoot("checking", "check") }}
}

func ctlCommand() command {
	return command{name: "ctl", args: "[--root] [WORD…]", most: -1, verbatim: true, run: ctl,
		summary: "run any ctl line",
		about: `The words are joined with spaces, as echo would. Without any, lines are read from
stdin. They go to the sandbox's ctl, or to the daemon's with --root or when the
first word is create, open, rm, rmi, gc, check, remote, clone, import or fetch.`,
		examples: "harness ctl resize 120 40\nharness ctl create box memory=2G\nharness ctl -s box <commands.txt",
		flags:    quietFlags(switchFlag("root", "", "send the lines to the daemon's own ctl"))}
}

func ctl(c *call) error {
	lines := strings.Join(c.args, " ")
	if len(c.args) == 0 {
		if isTerminal(os.Stdin) {
			return c.misuse("give a line, or redirect stdin")
		}
		text, err := io.ReadAll(os.Stdin)
		if err != nil {
			return err
		}
		lines = string(text)
	}
	words := strings.Fields(strings.ToLower(lines))
	if c.Bool("root") || len(words) > 0 && slices.Contains([]string{"create", "open", "rm", "rmi", "gc", "check", "remote", "clone", "import", "fetch"}, words[0]) {
		return c.tellRoot("working", lines)
	}
	s, err := c.connectTo("")
	if err != nil {
		return err
	}
	defer c.progress("working").stop()
	return s.Ctl(c.ctx(), s.sandbox, lines)
}
