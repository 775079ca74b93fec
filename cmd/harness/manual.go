package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/urfave/cli/v2"

	"harness/mountd"
)

// manualCommand writes the man pages that make install ships.
func manualCommand() command {
	return command{name: "manual", args: "DIR", least: 1, most: 1, summary: "write the manual pages to a folder",
		about: "Packages are built with it.", examples: "harness manual man1", run: func(c *call) error {
			return writePages(c.arg(0), "", command{name: "harness", args: "COMMAND [OPTION…] [ARGUMENT…]", summary: appSummary,
				about: appAbout, examples: appExamples, flags: globalFlags(), subcommands: commands()})
		}}
}

const manualEnd = `# ENVIRONMENT
**HARNESS_HOME**
: The folder of the daemon's state, config.toml and daemon.log. The default is \~/.harness.

**HARNESS_CACHE**
: The folder of the kernel and the images. The default is \~/.cache/harness.

**HARNESS_NO_VMM_DOWNLOAD**
: If set, Firecracker is never downloaded from its official site.

# EXIT STATUS
0 for success, 1 for a failure, 2 for a mistake on the command line, and 130 if
interrupted. exec ends with its command's code, or with 125 if harness failed.
`

func writePages(dir, parent string, c command) (err error) {
	full := strings.TrimSpace(parent + " " + c.name)
	name := strings.ReplaceAll(full, " ", "-")
	plain := strings.NewReplacer("~", `\~`, "<", `\<`, "*", `\*`, "_", `\_`, "[", `\[`).Replace
	page := fmt.Sprintf("%% %q \"1\" \"\" \"harness %s\" \"harness manual\"\n\n# NAME\n%s - %s\n\n# SYNOPSIS\n%s\n\n# DESCRIPTION\n%s\n\n",
		strings.ToUpper(name), mountd.Version(), name, plain(c.summary), plain(c.usage(parent)), plain(c.about))
	if c.subcommands != nil {
		page += "# COMMANDS\n"
	}
	for _, sub := range c.subcommands {
		if sub.summary != "" {
			page += fmt.Sprintf("**%s-%s**(1)\n: %s\n\n", name, sub.name, plain(sub.summary))
			err = errors.Join(err, writePages(dir, full, sub))
		}
	}
	if c.flags != nil {
		page += "# OPTIONS\n"
	}
	for _, flag := range c.flags {
		spelling, meaning, _ := strings.Cut(cli.FlagStringer(flag), "\t")
		page += fmt.Sprintf("**%s**\n: %s\n\n", plain(spelling), plain(meaning))
	}
	page += "# EXAMPLES\n```\n" + c.examples + "\n```\n\n"
	if parent == "" {
		page += manualEnd
	} else {
		page += "# SEE ALSO\n**harness**(1), for the options of all commands\n"
	}
	page = strings.ReplaceAll(page, "…", "...")
	return errors.Join(err, os.WriteFile(filepath.Join(dir, name+".1"), md2man.Render([]byte(page)), 0o644))
}
