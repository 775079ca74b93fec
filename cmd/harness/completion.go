package main

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"harness/mountd/client"
	"harness/mountd/image"
	"harness/mountd/wire"
	"harness/vmm"
)

//go:embed completion
var completionScripts embed.FS

// completeCommand is what the scripts call, with the words up to the cursor.
// The library's own scheme would run a command line that has "--" in it.
const completeCommand = "__complete"

// filesToo, as a suggestion, has the script add the host's file names.
const filesToo = ":files"

func completionCommand() command {
	return command{name: "completion", args: "bash|zsh|fish", least: 1, most: 1, suggest: []suggester{oneOf("bash", "zsh", "fish")},
		summary: "print a shell's completion script", about: "It completes commands, options, sandboxes and refs. The packages install it.",
		examples: "source <(harness completion bash)\nsource <(harness completion zsh)\nharness completion fish | source",
		run: func(c *call) error {
			script, err := completionScripts.ReadFile("completion/harness." + c.arg(0))
			if err != nil {
				return c.misuse(fmt.Sprintf("there is no script for %q", c.arg(0)))
			}
			_, err = os.Stdout.Write(script)
			return err
		}}
}

// A query is what is known of a line that is being typed.
type query struct {
	ctx     context.Context
	daemon  *client.Client
	sandbox string
	word    string
}

// A suggester lists what might stand at the cursor. Errors just mean nothing.
type suggester func(query) []string

func complete(ctx context.Context, words []string) {
	if len(words) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	word := words[len(words)-1]
	suggest, options := readLine(words[:len(words)-1], word)
	remote, err := openRemote(func(name string) string { return options[name] })
	if err != nil {
		return
	}
	daemon, err := remote.client() // which never starts one
	if err != nil {
		return
	}
	for _, suggestion := range suggest(query{ctx, daemon, cmp.Or(options["sandbox"], remote.current()), word}) {
		if strings.HasPrefix(suggestion, word) || suggestion == filesToo {
			fmt.Println(oneLine(suggestion))
		}
	}
}

// readLine returns what suits the word after those typed, and the options so far.
func readLine(typed []string, word string) (suggester, map[string]string) {
	at, flags, args, options := command{subcommands: commands()}, globalFlags(), 0, map[string]string{}
	for _, flag := range flags {
		if withEnv, ok := flag.(cli.DocGenerationFlag); ok {
			options[flag.Names()[0]] = os.Getenv(withEnv.GetEnvVars()[0])
		}
	}
	for i := 0; i < len(typed); i++ {
		sub := slices.IndexFunc(at.subcommands, func(c command) bool { return c.name == typed[i] || slices.Contains(c.aliases, typed[i]) })
		switch {
		case typed[i] == "--":
			return oneOf(), options
		case sub >= 0:
			at = at.subcommands[sub]
			flags = slices.Concat(at.flags, flags)
		case !isFlag(typed[i]):
			args++
		default:
			flag, takesNext := findFlag(flags, typed[i])
			_, value, _ := strings.Cut(typed[i], "=")
			if takesNext {
				if i++; i == len(typed) {
					return flagValues(flag.Names()[0]), options
				}
				value = typed[i]
			}
			if flag != nil {
				options[flag.Names()[0]] = value
			}
		}
	}
	switch {
	case strings.HasPrefix(word, "-"):
		return oneOf(append(mapped(flags, func(f cli.Flag) string { return "--" + f.Names()[0] }), "--help")...), options
	case at.subcommands != nil && args == 0:
		shown := slices.DeleteFunc(at.subcommands, func(c command) bool { return c.summary == "" })
		return oneOf(mapped(shown, func(c command) string { return c.name })...), options
	case at.suggest != nil && (at.most < 0 || args < at.most):
		return at.suggest[min(args, len(at.suggest)-1)], options
	}
	return oneOf(), options
}

func flagValues(flag string) suggester {
	switch flag {
	case "sandbox":
		return sandboxNames
	case "ref", "ro":
		return refNames
	case "image":
		return oneOf(image.BuiltIn()...)
	case "backend":
		var names []string
		for _, driver := range vmm.Drivers() {
			names = append(names, driver.Name)
		}
		return oneOf(names...)
	case "ca-file", "tls-cert", "tls-key":
		return hostFiles
	}
	return oneOf()
}

func mapped[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

func oneOf(words ...string) suggester { return func(query) []string { return words } }

func hostFiles(query) []string { return []string{filesToo} }

func sandboxNames(q query) []string {
	sandboxes, _ := q.daemon.Sandboxes(q.ctx)
	return mapped(sandboxes, func(box wire.Sandbox) string { return box.Name })
}

func branchNames(q query) []string {
	branches, _ := q.daemon.Branches(q.ctx, q.sandbox)
	return mapped(branches, func(branch wire.Branch) string { return branch.Name })
}

// refNames offers commits only once a digit is typed, as there may be thousands.
func refNames(q query) []string {
	prefix := ""
	if name, rest, other := strings.Cut(q.word, "@"); other {
		prefix, q.sandbox, q.word = name+"@", cmp.Or(name, q.sandbox), rest
	}
	refs := append(branchNames(q), "HEAD")
	if q.word != "" && strings.Trim(q.word, "0123456789abcdef") == "" {
		commits, _ := q.daemon.Commits(q.ctx, q.sandbox, "")
		refs = append(refs, mapped(commits, func(commit wire.Snapshot) string { return shortID(commit.ID) })...)
	}
	return mapped(refs, func(ref string) string { return prefix + ref })
}

func copyEnds(q query) []string {
	names := sandboxNames
	if strings.Contains(q.word, "@") {
		names = refNames
	}
	return append(mapped(names(q), func(name string) string { return name + ":" }), filesToo)
}

func tokenIDs(q query) []string {
	tokens, _ := q.daemon.Tokens(q.ctx)
	return mapped(tokens, func(token wire.Token) string { return token.ID })
}
