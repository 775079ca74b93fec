package ctl

import (
	"slices"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Root returns the commands that concern no one sandbox.
func Root(do ops.Doer, host *sandbox.Host) Target {
	return Target{verbs: rootVerbs, do: do, report: host.Report}
}

func rootVerbs() []verb {
	return slices.Concat([]verb{
		{usage: "create NAME [KEY=VALUE…]",
			about: "make a running sandbox, as the folder NAME", takesKey: ofCreate,
			least: 1, most: -1, takesDashes: true, request: create},
		{usage: "open KEY [prefix=P] [KEY=VALUE…]",
			about: "make or resume the sandbox that belongs to a string of your choice", takesKey: ofCreate,
			least: 1, most: -1, takesDashes: true, request: open},
		{usage: "rm [--purge] NAME",
			about: "remove a sandbox; --purge deletes it for good",
			flags: []string{"--purge"}, least: 1, most: 1, request: remove},
		{usage: "restore NAME [NEW-NAME]",
			about: "bring back a removed sandbox; .removed lists them",
			least: 1, most: 2, request: func(c call) (ops.Request, error) {
				return ops.Restore{Name: named(c.words[0]).Sandbox, Restore: wire.Restore{As: c.word(1)}}, nil
			}},
		{usage: "rename NAME NEW-NAME",
			about: "give a sandbox another name, as mv does",
			least: 2, most: 2, request: func(c call) (ops.Request, error) { return rename(named(c.words[0]), c.words[1]), nil }},
		secretVerb(),
		rootSyncVerb(),
		buildVerb(),
		{usage: "tag IMAGE NAME",
			about: "give a built image another name",
			least: 2, most: 2, request: func(c call) (ops.Request, error) {
				return ops.TagImage{Name: c.words[0], Tag: wire.Tag{As: c.words[1]}}, nil
			}},
		{usage: "rmi IMAGE",
			about: "remove an image; .images lists them",
			least: 1, most: 1, request: func(c call) (ops.Request, error) { return ops.RemoveImage{Name: c.words[0]}, nil }},
		{usage: "gc",
			about:   "delete for good all that was removed or dropped",
			request: func(call) (ops.Request, error) { return ops.GC{}, nil }},
		{usage: "check",
			about:   "verify every commit and chunk",
			request: func(call) (ops.Request, error) { return ops.Check{}, nil }},
		{usage: "backup [-f] DIR",
			about: "copy the daemon's home to a folder of the host",
			flags: []string{"-f", "--force"}, least: 1, most: 1, request: func(c call) (ops.Request, error) {
				return ops.Backup{Backup: wire.Backup{Dir: c.words[0], Force: c.has("-f", "--force")}}, nil
			}},
	}, remoteVerbs())
}

// named drops the slash that a shell's completion adds.
func named(word string) ops.On { return ops.On{Sandbox: strings.TrimSuffix(word, "/")} }

func remove(c call) (ops.Request, error) {
	if c.has("--purge") {
		return ops.Purge{Name: named(c.words[0]).Sandbox}, nil
	}
	return ops.Remove{On: named(c.words[0])}, nil
}

func rename(on ops.On, word string) ops.Request {
	return ops.Rename{On: on, Rename: wire.Rename{Name: named(word).Sandbox}}
}

func create(c call) (ops.Request, error) {
	if c.words[0] == "" { // a script's unset variable must not get a generated name
		return nil, c.misuse("the name is empty")
	}
	keys, err := parseKeys(c.words[1:])
	return ops.Create{Create: wire.Create{Name: c.words[0], Keys: keys}}, err
}

func open(c call) (ops.Request, error) {
	body := wire.Open{Key: c.words[0]}
	var rest []string
	for _, word := range c.words[1:] {
		if prefix, ok := strings.CutPrefix(word, "prefix="); ok {
			body.Prefix = prefix
		} else {
			rest = append(rest, word)
		}
	}
	var err error
	body.Create.Keys, err = parseKeys(rest)
	return ops.Open{Open: body}, err
}

// RootOnly names the verbs that the root's ctl takes, and a sandbox's does not.
func RootOnly() (names []string) {
	ofSandbox := sandboxVerbs()
	for _, v := range rootVerbs() {
		if !slices.ContainsFunc(ofSandbox, func(other verb) bool { return other.name() == v.name() }) {
			names = append(names, v.name())
		}
	}
	return names
}
