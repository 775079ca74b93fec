package api

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

type workspaceRequest struct {
	wire.NewWorkspace
	Git workspaceGit `json:"git,omitzero"`
	harnessBoxOptions
}

type workspaceGit struct {
	wire.WorkspaceGit
	Credentials  *gitCredentials `json:"credentials,omitempty"`
	CloneDirName string          `json:"clone_dir_name,omitempty"` // unused: the clone is /workspace
}

type gitCredentials struct {
	Type   string `json:"type,omitempty"`
	Token  string `json:"token,omitempty"`
	SSHKey string `json:"ssh_key,omitempty"`
}

// harnessBoxOptions are the fields that only HarnessBox's clients send.
type harnessBoxOptions struct {
	Provider        string           `json:"provider,omitempty"` // unused, as is its key: this daemon is the provider
	APIKey          string           `json:"api_key,omitempty"`
	Cwd             string           `json:"cwd,omitempty"`
	SandboxTimeout  *int32           `json:"sandbox_timeout,omitempty"` // seconds, as is the next
	SessionTimeout  *int32           `json:"session_timeout,omitempty"`
	SkipPermissions *bool            `json:"skip_permissions,omitempty"`
	Template        string           `json:"template,omitempty"`
	SessionID       string           `json:"session_id,omitempty"`
	Workspace       *workspaceClone  `json:"workspace,omitempty"`
	FileSystem      *workspaceVolume `json:"file_system,omitempty"` // refused
}

// A workspaceClone is how HarnessBox 0.3.0 says git.
type workspaceClone struct {
	Remote       string `json:"remote"`
	Branch       string `json:"branch,omitempty"`
	AuthToken    string `json:"auth_token,omitempty"`
	CloneDepth   int    `json:"clone_depth,omitempty"`
	CloneDirName string `json:"clone_dir_name,omitempty"`
	CommitOnExit bool   `json:"commit_on_exit,omitempty"`
}

type workspaceVolume struct {
	Source    string `json:"source"`
	MountPath string `json:"mount_path,omitempty"`
}

// makeWorkspace takes a body for HarnessBox's if it has a field of theirs, or the route is not native.
func makeWorkspace(q *request, native bool) (err error) {
	var body workspaceRequest
	if err := q.readJSON(&body); err != nil {
		return err
	}
	operation := ops.MakeWorkspace{NewWorkspace: body.NewWorkspace}
	if operation.Git, err = body.git(); err != nil {
		return err
	}
	if !native || body.harnessBoxOptions != (harnessBoxOptions{}) {
		operation.Fresh = true
		if err := body.apply(&operation.NewWorkspace); err != nil {
			return err
		}
	}
	made, err := ask(q, operation)
	if err != nil {
		return err
	}
	return q.sendWorkspace(made)
}

func (r workspaceRequest) git() (wire.WorkspaceGit, error) {
	git := r.Git.WorkspaceGit
	if given := r.Git.Credentials; given != nil {
		if cmp.Or(given.Type, "token") != "token" || given.SSHKey != "" {
			return git, fs.Errorf(syscall.ENOTSUP, "git.credentials can only be of the type token")
		}
		git.AuthToken = cmp.Or(given.Token, git.AuthToken)
	}
	clone := r.Workspace
	switch {
	case clone == nil:
		return git, nil
	case git != wire.WorkspaceGit{}:
		return git, fs.Errorf(syscall.EINVAL, "give either git or workspace")
	case clone.Remote == "":
		return git, fs.Errorf(syscall.EINVAL, "workspace.remote is missing or empty")
	}
	git = wire.WorkspaceGit{RepoURL: clone.Remote, Branch: clone.Branch, AuthToken: clone.AuthToken, CloneDepth: clone.CloneDepth, CommitOnExit: clone.CommitOnExit}
	// Those clients count on main being left alone, also by commit_on_exit.
	if cmp.Or(clone.Branch, "main") == "main" {
		git.BaseBranch, git.Branch = "main", cmp.Or(clone.CloneDirName, "agent-"+strings.ToLower(rand.Text()[:8]))
	}
	return git, nil
}

func (o harnessBoxOptions) apply(w *wire.NewWorkspace) error {
	switch {
	case o.FileSystem != nil:
		return fs.Errorf(syscall.ENOTSUP, "file_system: there are no volumes; give git, or share a folder of the host")
	case cmp.Or(strings.TrimRight(o.Cwd, "/"), o.Cwd, "/workspace") != "/workspace":
		return fs.Errorf(syscall.ENOTSUP, "cwd: an agent starts in its repository, at /workspace; leave cwd out")
	}
	if o.SkipPermissions != nil && !*o.SkipPermissions {
		w.SecurityPolicy.Approval = cmp.Or(w.SecurityPolicy.Approval, new("ask"))
	}
	create := &w.Sandbox
	if o.Template == "base" || o.Template == "claude" { // E2B's own
		o.Template = image.Dev
	}
	create.Name, create.Image = cmp.Or(create.Name, o.SessionID), cmp.Or(create.Image, o.Template)
	if create.Keys == nil {
		create.Keys = wire.Keys{}
	}
	create.Keys.Add("label", clientLabel+"="+harnessBox)
	if o.SandboxTimeout != nil {
		create.Keys["ttl"], create.Keys["on_ttl"] = secondsValue(*o.SandboxTimeout), wire.Values{"pause"}
	}
	if o.SessionTimeout != nil {
		create.Keys["idle"] = secondsValue(*o.SessionTimeout)
	}
	return nil
}

func secondsValue(seconds int32) wire.Values {
	if seconds == 0 {
		return wire.Values{"off"}
	}
	return wire.Values{fmt.Sprint(seconds, "s")}
}
