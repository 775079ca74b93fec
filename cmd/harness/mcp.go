package main

import (
	"context"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"harness/cmd/harness/internal/mcp"
	"harness/mountd"
	"harness/mountd/image"
)

func mcpCommand() command {
	return command{name: "mcp", args: "[OPTION…]", run: serveMCP, summary: "offer sandboxes to an agent, as an MCP server on stdio",
		about: `The agent and its keys stay outside, and nothing it asks for runs on the host. With
-s NAME or --sandboxes it gets only those, and the ones that it creates or forks.`,
		examples: "harness mcp\nharness mcp -s my-sandbox --tools run,read,write,edit\nharness mcp --sandboxes 'try-*' --net none",
		flags: []cli.Flag{
			&cli.GenericFlag{Name: "tools", Value: new(repeated), Usage: "offer only the tools `A,B`; desktop stands for all of those", DefaultText: "all"},
			switchFlag("read-only", "", "offer only the tools that change nothing"),
			&cli.GenericFlag{Name: "sandboxes", Value: new(repeated), Usage: "offer only the sandboxes `A,B`, which may have * in them", DefaultText: "all"},
			&cli.GenericFlag{Name: "images", Value: new(repeated), Usage: "let create use the images `A,B`", DefaultText: strings.Join(mcpImages(), ",")},
			&cli.StringFlag{Name: "net", Usage: "give the sandboxes that it creates this network `POLICY`", DefaultText: "the daemon's"},
		}}
}

func mcpImages() []string { return append([]string{image.Dev}, image.Names()...) }

// items splits a repeated flag's values at commas.
func (c *call) items(flag string) (items []string) {
	for item := range strings.SplitSeq(strings.Join(c.all(flag), ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func serveMCP(c *call) (err error) {
	config := mcp.Config{Version: mountd.Version(), Tools: c.items("tools"), ReadOnly: c.Bool("read-only"),
		Sandboxes: c.items("sandboxes"), Images: c.items("images"), Net: c.String("net")}
	// An unset variable in a script must not lift a limit.
	for flag, given := range map[string]int{"tools": len(config.Tools), "sandboxes": len(config.Sandboxes), "images": len(config.Images), "net": len(config.Net)} {
		if c.IsSet(flag) && given == 0 {
			return c.misuse("--" + flag + " is empty")
		}
	}
	if c.IsSet("sandbox") && (c.String("sandbox") != "" || !emptyInEnvironment("HARNESS_SANDBOX")) {
		if config.Default, err = c.sandbox(""); err != nil {
			return err
		}
		config.Sandboxes = append(config.Sandboxes, config.Default)
	}
	if len(config.Images) == 0 {
		config.Images = mcpImages()
	}
	remote, err := openRemote(c.String)
	if err != nil {
		return err
	}
	if config.Daemon, err = remote.client(); err != nil {
		return err
	}
	for i, typed := range config.Images {
		if config.Images[i], err = (session{remote: remote}).imageName(typed); err != nil {
			return err
		}
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	config.Ready = func(ctx context.Context) error {
		return config.Daemon.StartDaemon(ctx, []string{program, daemonCommand().name})
	}
	return mcp.Serve(c.ctx(), config)
}
