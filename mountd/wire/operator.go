package wire

// The operator routes give their times as Unix seconds.

// A Challenge is a message to sign, to log in.
type Challenge struct {
	Nonce     string `json:"nonce"`
	Message   string `json:"message"`
	ExpiresAt int64  `json:"expires_at"`
}

// A Login answers a Challenge.
type Login struct {
	Nonce     string `json:"nonce"`
	Signature string `json:"signature"`
}

// A Session is what a Login earns.
type Session struct {
	Token     string `json:"token"`
	Address   string `json:"address"`
	ExpiresAt int64  `json:"expires_at"`
}

// Capabilities lists what works on a host.
type Capabilities struct {
	Capabilities []Capability `json:"capabilities"`
	Harnesses    []Harness    `json:"harnesses"`
}

// A Capability is one thing that a host can do.
type Capability struct {
	ID          string `json:"id"`
	Label       string `json:"label"`
	Description string `json:"description"`
}

// A Harness is a coding agent that a host can run.
type Harness struct {
	ID        string `json:"id"`
	Label     string `json:"label"`
	MCP       bool   `json:"mcp"`
	Skills    bool   `json:"skills"`
	Subagents bool   `json:"subagents"`
}

// An OperatorSandbox describes a sandbox to operator clients.
type OperatorSandbox struct {
	ID             string `json:"id"`
	Name           string `json:"name"`
	State          string `json:"state"`
	Image          string `json:"image"`
	CPUCores       int    `json:"cpu_cores"`
	MemoryMB       int64  `json:"memory_mb"`
	DiskGB         int64  `json:"disk_gb"` // rounded up
	CreatedAt      int64  `json:"created_at"`
	LastActivityAt int64  `json:"last_activity_at"`
}

// A Transition is the answer to an operator's stop or resume.
type Transition struct {
	Success   bool   `json:"success"`
	SandboxID string `json:"sandbox_id"`
	State     string `json:"state"`
}
