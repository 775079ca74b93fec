package wire

// Bisect is the body of POST /sandboxes/{id}/bisect, which answers with a line
// for each Progress[BisectResult, Bisected].
type Bisect struct {
	Good    string  `json:"good"`
	Bad     string  `json:"bad"`
	Command Command `json:"command"`
	Name    string  `json:"name,omitempty"` // of the fork that each test runs in; generated if empty

	// These are as in Map.
	Keys      Keys              `json:"keys,omitempty"`
	User      string            `json:"user,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
	MaxOutput int               `json:"max_output,omitempty"`
}

// A Verdict is what a test's exit code says of a commit.
type Verdict string

// The verdicts, as in git bisect run.
const (
	Good  Verdict = "good"  // 0
	Skip  Verdict = "skip"  // 125
	Bad   Verdict = "bad"   // any other below 128
	Abort Verdict = "abort" // the rest
)

// A BisectResult is the test of one commit.
type BisectResult struct {
	Commit  Snapshot `json:"commit"`
	Verdict Verdict  `json:"verdict"`
	ExecResult
	Notes []string `json:"notes,omitempty"`
}

// Bisected is what a bisection found.
type Bisected struct {
	FirstBad *Snapshot `json:"first_bad,omitempty"` // nil if skipped commits hide it
	// Candidates are all that may be the first bad one, oldest first.
	Candidates []Snapshot `json:"candidates"`
	// Note says so if commits that could not be tested lie among them, or just before them.
	Note string `json:"note,omitempty"`
}
