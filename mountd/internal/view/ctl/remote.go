package ctl

import (
	"strings"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

const arrivalUsage = "[NEW-NAME] [branch=BRANCH] [net=POLICY] [backend=BACKEND]"

// remoteVerbs returns the root's commands that move history between hosts.
func remoteVerbs() []verb {
	all := []verb{
		{usage: "remote add [-f] NAME URL, or remote rm NAME",
			about: "name a folder or a bucket that keeps sandboxes, or forget it",
			flags: []string{"-f", "--force"}, least: 2, most: 3, request: remote},
		{usage: "clone [--boot] [--lazy] REMOTE/NAME " + arrivalUsage,
			about: "make a running sandbox from one on a remote",
			flags: []string{"--boot", "--lazy"}, least: 1, most: -1, request: clone},
		{usage: "import [--boot] FILE " + arrivalUsage,
			about: "make a running sandbox from an exported file",
			flags: []string{"--boot"}, least: 1, most: -1, request: func(c call) (ops.Request, error) {
				arrival, err := c.arrival()
				return ops.ImportFile{File: c.words[0], Arrival: arrival}, err
			}},
		{usage: "fetch",
			about:   "wait until all clones have been downloaded",
			request: func(call) (ops.Request, error) { return ops.Fetch{}, nil }},
	}
	for _, v := range transferVerbs(false) {
		all = append(all, v.withSandboxFirst())
	}
	return all
}

// withSandboxFirst makes a sandbox's verb one of the root's.
func (v verb) withSandboxFirst() verb {
	name, rest := cutWord(v.usage)
	request := v.request
	v.usage, v.least, v.most = name+" SANDBOX "+rest, v.least+1, v.most+1
	v.request = func(c call) (ops.Request, error) {
		c.on, c.words = named(c.words[0]), c.words[1:]
		return request(c)
	}
	return v
}

// transferVerbs move one sandbox's history. With orGit, a push that names no remote is git's.
func transferVerbs(orGit bool) []verb {
	return []verb{
		{usage: "push [-f] [REMOTE[/NAME]]",
			about: "send the branches to a remote; in the ctl of a sandbox made with git=, push alone is git's",
			flags: []string{"-f", "--force"}, most: 1, request: func(c call) (ops.Request, error) {
				return ops.Push{On: c.on, Push: wire.Push{Remote: c.word(0), Force: c.has("-f", "--force"), OrGit: orGit}}, nil
			}},
		{usage: "pull [--boot] [REMOTE[/NAME]]",
			about: "take new commits from a remote",
			flags: []string{"--boot"}, most: 1, request: func(c call) (ops.Request, error) {
				return ops.Pull{On: c.on, Pull: wire.Pull{Remote: c.word(0), Boot: c.has("--boot")}}, nil
			}},
		{usage: "export FILE [REF] [format=harness|tar|oci]",
			about: "write history, or a commit's files, to a file on the host",
			least: 1, most: 5, request: func(c call) (_ ops.Request, err error) {
				export := ops.Export{On: c.on}
				export.Ref, err = c.optional(map[string]*string{"format": &export.Format})
				return ops.ExportFile{Export: export, File: c.words[0]}, err
			}},
	}
}

func remote(c call) (ops.Request, error) {
	switch action := strings.ToLower(c.words[0]); {
	case action == "add" && len(c.words) == 3:
		return ops.AddRemote{AddRemote: wire.AddRemote{Name: c.words[1], URL: c.words[2], Force: c.has("-f", "--force")}}, nil
	case (action == "rm" || action == "remove") && len(c.words) == 2:
		return ops.RemoveRemote{Name: c.words[1]}, nil
	}
	return nil, c.misuse("give add with a name and a URL, or rm with a name")
}

func clone(c call) (ops.Request, error) {
	a, err := c.arrival()
	return ops.Clone{Clone: wire.Clone{Source: c.words[0], Name: a.Name, Branch: a.Branch, Backend: a.Backend, Net: a.Net, Boot: a.Boot, Lazy: c.has("--lazy")}}, err
}

func (c call) arrival() (a ops.Arrival, err error) {
	a.Boot = c.has("--boot")
	a.Name, err = c.optional(map[string]*string{"branch": &a.Branch, "net": &a.Net, "backend": &a.Backend})
	return a, err
}

// optional reads what follows the first word: maybe a word, and then KEY=VALUE words.
func (c call) optional(keys map[string]*string) (word string, err error) {
	rest := c.words[1:]
	if len(rest) > 0 && !strings.Contains(rest[0], "=") && !strings.HasPrefix(c.word(2), "=") {
		word, rest = rest[0], rest[1:]
	}
	return word, c.options(rest, keys)
}
