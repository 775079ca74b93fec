package wire

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"
)

// Git says what to clone into /workspace.
type Git struct {
	URL        string `json:"url"`
	Branch     string `json:"branch,omitempty"`
	Base       string `json:"base_branch,omitempty"` // where a new branch starts
	Depth      int    `json:"depth,omitempty"`
	Secret     string `json:"secret,omitempty"` // the name of the one that holds the token
	PushOnExit bool   `json:"push_on_exit,omitempty"`
}

// Open is the body of POST /open, which answers with a Sandbox.
type Open struct {
	Key    string `json:"key"`
	Prefix string `json:"prefix,omitempty"`
	Create Create `json:"create,omitzero"` // if there is none yet; without a name
}

// KeyName returns the name of the sandbox that a key opens.
func KeyName(key, prefix string) string {
	return fmt.Sprintf("%s-%.8x", cmp.Or(prefix, "key"), sha256.Sum256([]byte(key)))
}

// Settings is the answer to GET /sandboxes/{id}/settings.
type Settings struct {
	Net       string   `json:"net"`
	Env       []string `json:"env,omitempty"`
	TimeoutMS int64    `json:"timeout_ms"`
	Workspace string   `json:"workspace,omitempty"`
	Shares    []Share  `json:"shares"`
	Ports     []Port   `json:"ports"`
	Git       Git      `json:"git,omitzero"`
	Key       string   `json:"key,omitempty"`
	Persist   string   `json:"persist"`
}

// A Share is a folder of the host that the guest sees live.
type Share struct {
	Host     string `json:"host"`
	Guest    string `json:"guest"`
	ReadOnly bool   `json:"read_only,omitempty"`
	Env      string `json:"env,omitempty"`
}

// A Port leads from the host's loopback to the guest.
type Port struct {
	Host  int `json:"host_port,omitempty"` // left out for a free one
	Guest int `json:"guest_port"`
}

// Rules is the body of POST /sandboxes/{id}/allow and POST /sandboxes/{id}/deny.
type Rules struct {
	Rules []string `json:"rules"` // each HOST or HOST:PORT
}

// A NetEvent is a line of a sandbox's netlog.
type NetEvent struct {
	Time     time.Time `json:"time"`
	Verdict  string    `json:"verdict"`
	Protocol string    `json:"protocol"`
	Target   string    `json:"target"`
	Address  string    `json:"address,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Count    int       `json:"count"`
}

// SetSecret makes or changes a secret. What is left out stays as it is.
type SetSecret struct {
	Hosts []string `json:"hosts,omitempty"`
	Value *string  `json:"value,omitempty"`
}

// A Secret is all that can be told about one.
type Secret struct {
	Name        string   `json:"name"`
	Hosts       []string `json:"hosts"`
	Placeholder string   `json:"placeholder"`
	Shared      bool     `json:"shared"` // all sandboxes have it
	HasValue    bool     `json:"has_value"`
}

// SSHLogin names a public key to register or to revoke.
type SSHLogin struct {
	Username  string `json:"username,omitempty"` // any is root
	PublicKey string `json:"public_key"`
}

// An SSHKey is a registered public key.
type SSHKey struct {
	Fingerprint string `json:"fingerprint"`
	Comment     string `json:"comment"`
	Line        string `json:"public_key"`
}

// Sync is the body of POST /sandboxes/{id}/sync.
type Sync struct {
	DryRun bool `json:"dry_run,omitempty"`
}

// Synced lists what a sync changed on the host, and what it left alone.
type Synced struct {
	Files []SyncedFile `json:"files"`
}

// A SyncedFile has the status A, M or D, or C for a conflict.
type SyncedFile struct {
	Status string `json:"status"`
	Path   string `json:"path"`
}

// An Image is one in the daemon's cache.
type Image struct {
	Name   string    `json:"name"`
	Digest string    `json:"digest"`
	Size   int64     `json:"size"`
	Made   time.Time `json:"created_at"`
}
