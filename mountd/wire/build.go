package wire

import (
	"fmt"
	"strings"
)

// A Build says what to make of a Dockerfile.
type Build struct {
	Name string `json:"name"` // of the image
	// Dir is the context, as a folder of the daemon's host. Without it the context comes as a tar.
	Dir    string   `json:"dir,omitempty"`
	File   string   `json:"file,omitempty"`   // the Dockerfile, from the top of the context
	Target string   `json:"target,omitempty"` // the stage to end at
	Args   []string `json:"arg,omitempty"`    // KEY=VALUE
	// NoCache runs every step again.
	NoCache bool `json:"no_cache,omitempty"`
	// Start and Ready are scripts: one starts a server, and the other succeeds once that answers.
	Start        string `json:"start,omitempty"`
	Ready        string `json:"ready,omitempty"`
	ReadyTimeout string `json:"ready_timeout,omitempty"` // such as 90s
	// Keys are those of BuildKeys, for the sandboxes that it runs in.
	Keys Keys `json:"keys,omitempty"`
}

// BuildKeys names the keys of create that a build takes.
func BuildKeys() []string {
	return []string{"backend", "cpus", "memory", "disk", "capabilities", "net"}
}

// A BuildEvent is one line of a build's progress. The last has Image or Error.
type BuildEvent struct {
	Step   string  `json:"step,omitempty"` // that begins
	Line   int     `json:"line,omitempty"` // of the step, in the Dockerfile
	Cached bool    `json:"cached,omitempty"`
	Output *string `json:"output,omitempty"` // a line that the step has printed
	Note   string  `json:"note,omitempty"`
	Image  *Image  `json:"image,omitempty"`
	*Error
}

// A BuildTail keeps the last lines of the step under way, for those who do not show the progress.
type BuildTail struct{ lines []string }

// Add takes the next event.
func (t *BuildTail) Add(event BuildEvent) {
	const most = 10
	if event.Step != "" {
		t.lines = nil
	}
	if event.Output != nil {
		t.lines = append(t.lines[max(0, len(t.lines)-most+1):], fmt.Sprintf("%.300q", *event.Output))
	}
}

// Explain adds those lines to a build's error, quoted.
func (t *BuildTail) Explain(err error) error {
	if err == nil || len(t.lines) == 0 {
		return err
	}
	return fmt.Errorf("%w\nIts last output was:\n  %s", err, strings.Join(t.lines, "\n  "))
}
