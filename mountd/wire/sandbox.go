package wire

import "time"

// SandboxHeader carries the ID of the sandbox over whose link a request came.
// The daemon alone sets it.
const SandboxHeader = "X-Harness-Sandbox-Id"

// Health is the answer to GET /health.
type Health struct {
	Status  string `json:"status"` // "ok"
	Version string `json:"version"`
}

// Create is the body of POST /sandboxes. What is left out takes its default,
// and a missing name is generated.
type Create struct {
	Name    string   `json:"name,omitempty"`
	Image   string   `json:"image,omitempty"`
	Backend string   `json:"backend,omitempty"`
	CPUs    *int     `json:"cpus,omitempty"`
	Memory  ByteSize `json:"memory,omitempty"`
	Disk    ByteSize `json:"disk,omitempty"`

	Capabilities []string `json:"capabilities,omitempty"` // IDs from /api/capabilities

	Net       string            `json:"net,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"` // of jobs that give none
	Workspace string            `json:"workspace,omitempty"`  // a folder of the daemon's host
	Include   []string          `json:"include,omitempty"`    // patterns of ignored paths to copy all the same
	Git       Git               `json:"git,omitzero"`
	Setup     string            `json:"setup,omitempty"`   // a script
	Persist   string            `json:"persist,omitempty"` // sandbox or workspace

	Agent AgentSettings `json:"agent,omitzero"`

	// Keys takes every key of create, also those that have no field. They win over the fields.
	Keys Keys `json:"keys,omitempty"`

	// These are how operator clients ask.
	CPUCores         int    `json:"cpu_cores,omitempty"`
	MemoryMB         int32  `json:"memory_mb,omitempty"`
	DiskGB           int32  `json:"disk_gb,omitempty"`
	MetadataJSON     string `json:"metadata_json,omitempty"`
	CapabilitiesJSON string `json:"capabilities_json,omitempty"`
}

// A Sandbox describes one. GET /sandboxes answers with an array of them, by name.
type Sandbox struct {
	ID         string    `json:"id"`
	Name       string    `json:"name"`
	Status     string    `json:"status"` // starting, ready or error
	State      string    `json:"state"`  // running, paused or stopped
	Head       string    `json:"head"`   // empty until it is made
	Branch     string    `json:"branch"` // empty when detached
	Backend    string    `json:"backend"`
	Image      string    `json:"image"`
	CPUs       int       `json:"cpus"`
	Memory     int64     `json:"memory"`
	Disk       int64     `json:"disk"`
	Autocommit bool      `json:"autocommit"`
	IdleMS     int64     `json:"idle_ms"` // 0 never pauses
	CreatedAt  time.Time `json:"created_at"`
	LastUsedAt time.Time `json:"last_used_at"`
	Error      string    `json:"error,omitempty"` // why the status is error
	Crash      *Crash    `json:"crash,omitempty"` // the last since a checkout or a stop

	Labels    map[string]string `json:"labels"`
	TTLMS     int64             `json:"ttl_ms"`              // 0 for none
	OnTTL     string            `json:"on_ttl,omitempty"`    // remove or pause
	ExpiresAt time.Time         `json:"expires_at,omitzero"` // when that happens

	// Parent names the sandbox that it was forked from, if the caller may know that. It may be removed by now.
	Parent   string `json:"parent,omitempty"`
	ParentID string `json:"parent_id,omitempty"`

	Capabilities []string `json:"capabilities"`
	User         string   `json:"user"`     // who runs commands
	WorkDir      string   `json:"work_dir"` // where commands start
	Home         string   `json:"home"`     // of its user
	// Notes are for the person who has just made it, such as what its workspace leaves out.
	Notes []string `json:"notes,omitempty"`
}

// A Crash says that a sandbox lost its memory and its processes, and why.
type Crash struct {
	At    time.Time `json:"at"` // when the daemon noticed
	Cause string    `json:"cause"`
}

// String is empty for nil.
func (c *Crash) String() string {
	if c == nil {
		return ""
	}
	return c.At.Format(time.RFC3339) + " lost its memory and processes: " + c.Cause
}

// Fork is the body of POST /sandboxes/{id}/forks, which answers with a Sandbox.
type Fork struct {
	Name string `json:"name,omitempty"` // generated if empty
	Ref  string `json:"ref,omitempty"`  // empty for this instant
	// NoHistory gives the fork one commit, from which no earlier one can be reached.
	NoHistory bool `json:"no_history,omitempty"`
	Keys      Keys `json:"keys,omitempty"` // of ForkKeys
}

// Ctl is the body of POST /ctl and POST /sandboxes/{id}/ctl, which also take
// the lines as plain text.
type Ctl struct {
	Line string `json:"line"`
}

// Done is the answer of a call that has nothing more to tell.
type Done struct {
	OK bool `json:"ok"`
}

// Exec is the body of POST /sandboxes/{id}/exec.
type Exec struct {
	Command   Command           `json:"command"`
	User      string            `json:"user,omitempty"`
	Cwd       string            `json:"cwd,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	EnvJSON   string            `json:"env_json,omitempty"` // Env, as operator clients give it
	Stdin     string            `json:"stdin,omitempty"`
	TimeoutMS int64             `json:"timeout_ms,omitempty"`
}

// An ExecResult says how a command ended, and what it printed.
type ExecResult struct {
	ExitCode  int    `json:"exit_code"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	TimedOut  bool   `json:"timed_out,omitempty"`
	Truncated bool   `json:"truncated,omitempty"` // the job's files hold more
	Job       string `json:"job"`                 // its name in jobs/
	// These are set when the output is not UTF-8, which a JSON string must be.
	StdoutBase64 []byte `json:"stdout_base64,omitempty"`
	StderrBase64 []byte `json:"stderr_base64,omitempty"`
}

// A File is the answer to PUT /sandboxes/{id}/files/{path}.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	ETag string `json:"etag"`
}

// An Entry is one name in a folder. GET of a folder answers with an array of them.
type Entry struct {
	Name string `json:"name"`
	Type string `json:"type"` // file, folder, link or other
}
