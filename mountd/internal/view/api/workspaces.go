package api

import (
	"cmp"
	"maps"
	"net/url"
	"reflect"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent/catalog"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/wire"
)

// gitTokenSecret holds a workspace's git.auth_token.
const gitTokenSecret = "GIT_AUTH_TOKEN"

func (q *request) describeWorkspace(s *sandbox.Sandbox) wire.Workspace {
	info := s.Info()
	described := wire.Workspace{ID: s.ID(), Name: s.Name(), State: string(info.State), Harness: q.Agents.Team(s).Harness(), CreatedAt: info.Created.UTC()}
	if q.caller.unlimited() {
		described.Branch, described.Remote = info.Settings.Git.Branch, info.Settings.Git.URL
	}
	return described
}

func listWorkspaces(q *request) ([]wire.Workspace, error) {
	return describeAll(q.visible(), q.describeWorkspace), nil
}

func getWorkspace(q *request) (wire.Workspace, error) { return q.describeWorkspace(q.sandbox), nil }

func createWorkspace(q *request, body wire.NewWorkspace) (wire.Workspace, error) {
	settings := wire.AgentSettings{Harness: body.Harness, Model: body.Model, SystemPrompt: body.SystemPrompt, SecurityPolicy: body.SecurityPolicy}
	plan, err := q.planWorkspace(body, settings)
	if err != nil {
		return wire.Workspace{}, err
	}
	var s *sandbox.Sandbox
	if plan.Settings.Key == "" {
		s, err = q.World.Create(plan)
	} else if s, err = q.World.Open(q.context(), plan); err == nil {
		// A workspace that was there must not keep a laxer policy, or an old key.
		err = cmp.Or(q.Agents.Team(s).Configure(q.context(), settings), q.World.Give(q.context(), s, plan.Secrets))
		if err == nil && body.Sandbox.Net != "" {
			err = q.World.SetPolicy(q.context(), s, body.Sandbox.Net)
		}
	}
	if err != nil {
		return wire.Workspace{}, err
	}
	return q.describeWorkspace(s), nil
}

func (q *request) planWorkspace(body wire.NewWorkspace, settings wire.AgentSettings) (outside.Plan, error) {
	if !reflect.ValueOf(body.Sandbox.Agent).IsZero() {
		return outside.Plan{}, fs.Errorf(syscall.EINVAL, "sandbox.agent has no place here; give its fields beside sandbox")
	}
	create, git, name := body.Sandbox, body.Git, cmp.Or(body.Sandbox.Name, generateName())
	create.Setup, create.Agent, create.Env = cmp.Or(body.SetupScript, create.Setup), settings, map[string]string{}
	create.Agent.Harness = cmp.Or(settings.Harness, new(catalog.Default))
	maps.Copy(create.Env, body.Sandbox.Env)
	maps.Copy(create.Env, body.EnvVars)
	secrets := q.takeKeys(create.Env)
	key := ""
	if git != (wire.WorkspaceGit{}) {
		key = wire.RemoteKey(git.RepoURL, git.Branch)
		name = cmp.Or(create.Name, wire.KeyName(key, wire.WorkspacePrefix))
		create.Git = wire.Git{URL: git.RepoURL, Branch: git.Branch, Base: git.BaseBranch, Depth: git.CloneDepth, PushOnExit: git.CommitOnExit}
		if git.RepoURL == "" {
			return outside.Plan{}, errMissing("git.repo_url")
		}
	}
	if remote, err := url.Parse(git.RepoURL); err == nil && git.AuthToken != "" {
		create.Git.Secret = gitTokenSecret
		secrets = append(secrets, outside.Secret{Name: gitTokenSecret, Hosts: []string{remote.Host}, Value: git.AuthToken})
	}
	plan, err := q.planOf(name, create)
	plan.Secrets, plan.Settings.Key, plan.Settings.PushMessage = secrets, key, git.CommitMessage
	return plan, cmp.Or(err, q.checkPlan(&plan))
}

// takeKeys takes the harnesses' API keys out of a guest's variables, to be secrets.
func (q *request) takeKeys(env map[string]string) (secrets []outside.Secret) {
	for _, h := range q.Agents.Catalog.All() {
		if value := env[h.Secret]; value != "" {
			secrets = append(secrets, outside.Secret{Name: h.Secret, Hosts: h.Info().Hosts(env), Value: value})
		}
		delete(env, h.Secret)
	}
	return secrets
}
