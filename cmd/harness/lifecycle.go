package main

import (
	"context"

	"harness/mountd/client"
)

func lifecycleCommands() []command {
	verb := func(name, doing string, request func(*client.Client, context.Context, string) error, summary, about string) command {
		return command{name: name, args: "[NAME]", most: 1, summary: summary, about: about, flags: quietFlags(),
			examples: "harness " + name + "\nharness " + name + " my-sandbox", suggest: []suggester{sandboxNames},
			run: func(c *call) error { return c.onSandbox(c.arg(0), doing, request) }}
	}
	return []command{
		verb("pause", "pausing", (*client.Client).Pause, "save a sandbox and end its VMM", "It then costs no CPU and no memory. Any use resumes it."),
		verb("resume", "resuming", (*client.Client).Resume, "wake a paused sandbox", "Its processes go on where they were."),
		verb("stop", "stopping", (*client.Client).Stop, "shut a sandbox's guest down", "Its disk and its history stay. Its processes do not."),
		verb("start", "starting", (*client.Client).Start, "boot a stopped sandbox", "It boots from the disk as it was left."),
	}
}
