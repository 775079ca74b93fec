package ops

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/wire"
)

// To clients of the agent routes, a sandbox is a "workspace".
func agentWorkspaceRows() []Operation {
	return []Operation{
		row(Workspaces{}, Reading),
		row(Workspace{}, Reading),
		row(MakeWorkspace{}, Managing),
	}
}

func (c *call) describeWorkspace(s *sandbox.Sandbox) wire.Workspace {
	info := s.Info()
	described := wire.Workspace{ID: s.ID(), Name: s.Name(), State: string(info.State), Harness: c.features.Agents.Team(s).Harness(), CreatedAt: info.Created.UTC()}
	if c.caller.unlimited() {
		described.Branch, described.Remote = info.Settings.Git.Branch, info.Settings.Git.URL
	}
	return described
}

// Workspaces is Sandboxes for those clients.
type Workspaces struct{ Global }

func (Workspaces) run(c *call) ([]wire.Workspace, error) {
	return describeAll(c.visible(), c.describeWorkspace), nil
}

// Workspace is Sandbox for those clients.
type Workspace struct{ On }

func (Workspace) run(c *call) (wire.Workspace, error) { return c.describeWorkspace(c.sandbox), nil }

// MakeWorkspace makes a sandbox for an agent, or finds that of a remote and
// branch. Whoever logs requests must leave its token and its variables out.
type MakeWorkspace struct {
	Global
	wire.NewWorkspace
	Fresh bool `json:"fresh,omitempty"` // make one, even if the branch has one
}

func (r MakeWorkspace) run(c *call) (wire.Workspace, error) {
	create, secrets, err := r.creation(c)
	if err != nil {
		return wire.Workspace{}, err
	}
	key, name := "", generateName()
	if r.Git.RepoURL != "" && !r.Fresh {
		key = wire.RemoteKey(r.Git.RepoURL, r.Git.Branch)
		name = wire.KeyName(key, wire.WorkspacePrefix)
	}
	d, err := c.draft(cmp.Or(create.Name, name), create)
	if err != nil {
		return wire.Workspace{}, err
	}
	d.Settings.PushMessage = r.Git.CommitMessage
	if key == "" {
		c.sandbox, err = c.create(d, secrets)
	} else if c.sandbox, err = c.open(key, d, secrets); err == nil {
		// A workspace that was there must not keep a laxer policy, or an old key.
		keys := agentKeysOf(r.agentSettings())
		keys.Add("net", unlessEmpty(d.Settings.Net)...)
		err = cmp.Or(c.set(keys, bySet|byAgent), c.give(c.ctx, c.sandbox, secrets))
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	return c.describeWorkspace(c.sandbox), nil
}

func (r MakeWorkspace) agentSettings() wire.AgentSettings {
	return wire.AgentSettings{Harness: r.Harness, Model: r.Model, SystemPrompt: r.SystemPrompt, SecurityPolicy: r.SecurityPolicy}
}

// gitTokenSecret holds a workspace's git.auth_token.
const gitTokenSecret = "GIT_AUTH_TOKEN"

// creation turns the request into an ordinary one, and the secrets that go with it.
func (r MakeWorkspace) creation(c *call) (create wire.Create, secrets []firstSecret, err error) {
	create, git := r.Sandbox, r.Git
	if !reflect.ValueOf(create.Agent).IsZero() {
		return create, nil, fs.Errorf(syscall.EINVAL, "sandbox.agent has no place here; give its fields beside sandbox")
	}
	create.Setup, create.Agent, create.Env = cmp.Or(r.SetupScript, create.Setup), r.agentSettings(), map[string]string{}
	create.Agent.Harness = cmp.Or(r.Harness, new(catalog.Default))
	maps.Copy(create.Env, r.Sandbox.Env)
	maps.Copy(create.Env, r.EnvVars)
	secrets = c.takeKeys(create.Env)
	if git != (wire.WorkspaceGit{}) {
		if git.RepoURL == "" {
			return create, nil, errMissing("git.repo_url")
		}
		create.Git = wire.Git{URL: git.RepoURL, Branch: git.Branch, Base: git.BaseBranch, Depth: git.CloneDepth, PushOnExit: git.CommitOnExit}
	}
	if remote, err := url.Parse(git.RepoURL); err == nil && git.AuthToken != "" {
		create.Git.Secret = gitTokenSecret
		secrets = append(secrets, firstSecret{gitTokenSecret, []string{remote.Host}, git.AuthToken})
	}
	if len(secrets) > 0 {
		err = c.caller.checkUnlimited("a secret")
	}
	return create, secrets, err
}

// takeKeys takes the harnesses' API keys out of a guest's variables, to be secrets.
func (c *call) takeKeys(env map[string]string) (secrets []firstSecret) {
	for _, h := range c.features.Agents.Catalog.All() {
		if value := env[h.Secret]; value != "" {
			secrets = append(secrets, firstSecret{h.Secret, h.Info().Hosts(env), value})
		}
		delete(env, h.Secret)
	}
	return secrets
}
