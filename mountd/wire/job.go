package wire

import "time"

// A Job describes a command that a sandbox runs, has run or is to run.
type Job struct {
	Name      string    `json:"name"`
	Status    string    `json:"status"`              // new, running, exit N, signal N, timeout, lost or error TEXT
	ExitCode  *int      `json:"exit_code,omitempty"` // once it has ended, as exec gives it
	CreatedAt time.Time `json:"created_at"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	Command   string    `json:"command,omitempty"` // its first 1,000 bytes; not for a read-only token
	// These count all that it has printed, also what is no longer kept.
	StdoutBytes int64 `json:"stdout_bytes"`
	StderrBytes int64 `json:"stderr_bytes"`
}

// An OutputPart is the query of GET /sandboxes/{id}/jobs/{job}/output.
type OutputPart struct {
	Stream string // stdout or stderr
	Tail   *int   // only so many of the last lines
	Follow bool   // go on until the job has ended
	// Offset and End bound it, in bytes from the first that the job printed. An End of 0 is none.
	Offset, End int64
}

// NewJob is the body of POST /sandboxes/{id}/jobs.
type NewJob struct {
	Name    string            `json:"name"`
	Command string            `json:"command"` // a script for sh
	User    string            `json:"user,omitempty"`
	Cwd     string            `json:"cwd,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Stdin   string            `json:"stdin,omitempty"`
}

// StartJob is the body of POST /sandboxes/{id}/jobs/{job}/start.
type StartJob struct {
	TimeoutMS int64 `json:"timeout_ms,omitempty"` // 0 for the sandbox's
}

// KillJob is the body of POST /sandboxes/{id}/jobs/{job}/kill.
type KillJob struct {
	Signal string `json:"signal,omitempty"` // a name or a number; TERM if left out
}
