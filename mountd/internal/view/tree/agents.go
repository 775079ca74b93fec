package tree

import (
	"context"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/agent"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
	"harness/mountd/wire"
)

// In agentsDir, mkdir and rmdir make and remove sessions.
type agentsDir struct {
	folder
	t *tree
	s *sandbox.Sandbox
}

func (t *tree) agentsDir(s *sandbox.Sandbox) node {
	team := t.agents.Team(s)
	return agentsDir{t: t, s: s, folder: folder{modified: s.Info().Created, children: func() (children []child) {
		for _, session := range team.Sessions() {
			children = append(children, child{session.Name(), t.sessionDir(s, session)})
		}
		return children
	}}}
}

func (d agentsDir) Make(ctx context.Context, name string, spec fs.Spec) (fs.Node, error) {
	if spec.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return nil, syscall.EPERM
	}
	err := d.t.run(ctx, ops.MakeSession{OnSession: ops.OnSession{On: ops.At(d.s), Session: name}})
	if err := report(d.s, "mkdir agents/"+name, err); err != nil {
		return nil, err
	}
	node, _, err := d.Lookup(ctx, name)
	return node, err
}

func (d agentsDir) Remove(ctx context.Context, name string, _ bool) error {
	err := d.t.checkNotEmptying(ctx, sessionKey(d.s, name))
	if err == nil {
		err = d.t.run(ctx, ops.RemoveSession{OnSession: ops.OnSession{On: ops.At(d.s), Session: name}})
	}
	return report(d.s, "rmdir agents/"+name, err)
}

// Create explains its refusal.
func (d agentsDir) Create(_ context.Context, name string, _ int, _ uint32) (fs.Node, fs.Handle, error) {
	return nil, nil, report(d.s, "agents/"+name, fs.Errorf(syscall.EPERM, "a session is a folder; mkdir it, and write its prompt"))
}

func sessionKey(s *sandbox.Sandbox, name string) string { return s.ID() + "/agents/" + name }

func (t *tree) sessionDir(s *sandbox.Sandbox, session *agent.Session) node {
	describe := func(context.Context) (string, error) { return ctl.DescribeSession(session.Describe()), nil }
	children := func() []child {
		return []child{
			{"ctl", ctlFile{ctl.Session(t.do, s, session), &s.Backlog, describe}},
			{"err", errFile(&s.Backlog, session.Refusal)},
			{"events", eventsFile{session: session}},
			{"prompt", promptFile{t: t, s: s, session: session}},
			{"reply", settledFile(session.Wait, func() (string, error) { return asLine(session.Describe().Reply), nil })},
			{"status", instantFile(func() string { return ctl.SessionStatus(session.Describe()) })},
		}
	}
	return watchedFolder{controlDir{folder{modified: s.Info().Created, children: children}, t.temporary, sessionKey(s, session.Name())}, t}
}

// An eventsFile grows, with its true size, and never blocks.
type eventsFile struct {
	isFile
	session *agent.Session
}

func (f eventsFile) Stat(context.Context) (fs.Attr, error) {
	size, modified := f.session.StatEvents()
	return newAttr(syscall.S_IFREG|0o444, size, modified, fs.Control), nil
}

func (f eventsFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if writes(flags) {
		return nil, syscall.EACCES
	}
	return fs.ReadHandle(f.session), nil
}

// A promptFile takes what is written to one open file as one prompt. It reads as empty.
type promptFile struct {
	isFile
	t       *tree
	s       *sandbox.Sandbox
	session *agent.Session
}

func (promptFile) Stat(context.Context) (fs.Attr, error) { return controlAttr(), nil }

func (f promptFile) Open(context.Context, int) (fs.Handle, error) {
	return &promptHandle{promptFile: f}, nil
}

func (f promptFile) replace(text []byte) error {
	prompt := wire.Prompt{Prompt: string(text), ConversationID: f.session.Name()}
	return report(f.session, "prompt", f.t.run(context.Background(), ops.Prompt{On: ops.At(f.s), Prompt: prompt, Existing: true}))
}

type promptHandle struct {
	promptFile
	mu      sync.Mutex
	text    []byte
	refusal error
}

func (*promptHandle) Read(context.Context, []byte, int64) (int, error) { return 0, nil }

// Write refuses what it can, since shells do not see a failure at close.
func (h *promptHandle) Write(_ context.Context, p []byte, _ int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.refusal == nil && len(h.text) == 0 {
		h.refusal = report(h.session, "prompt", h.session.Admit())
	}
	if h.refusal == nil && len(h.text)+len(p) > agent.MaxPrompt {
		h.refusal = report(h.session, "prompt", agent.PromptTooLong())
	}
	if h.refusal != nil {
		return 0, h.refusal
	}
	h.text = append(h.text, p...)
	return len(p), nil
}

func (h *promptHandle) Finish(context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.refusal != nil || len(h.text) == 0 {
		return nil
	}
	return h.replace(h.text)
}

func (*promptHandle) Close() error { return nil }
