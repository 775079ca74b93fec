package tree

import (
	"context"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// A secretsOwner is a sandbox or, for the secrets that all have, the root.
type secretsOwner struct {
	t    *tree
	on   ops.On
	errs reporter
}

// A secretsDir has a file for each secret, which takes its value.
type secretsDir struct {
	folder
	secretsOwner
}

func (t *tree) secretsDir(on ops.On, errs reporter) node {
	owner := secretsOwner{t, on, errs}
	return secretsDir{secretsOwner: owner, folder: folder{modified: t.started, children: func() (children []child) {
		secrets, _ := ops.Ask(context.Background(), t.do, ops.Secrets{On: on}) // the owner is never refused
		for _, info := range secrets {
			children = append(children, child{info.Name, secretFile{secretsOwner: owner, name: info.Name}})
		}
		return children
	}}}
}

func (d secretsDir) Create(ctx context.Context, name string, flags int, _ uint32) (fs.Node, fs.Handle, error) {
	if !sandbox.IsVariable(name) {
		return nil, nil, report(d.errs, "secrets", fs.Errorf(syscall.EINVAL, "a secret is named like a variable; write straight to a file such as API_TOKEN"))
	}
	file := secretFile{secretsOwner: d.secretsOwner, name: name}
	handle, err := file.Open(ctx, flags)
	return file, handle, err
}

func (d secretsDir) List(ctx context.Context) ([]fs.Entry, error) {
	d.t.deeds.note(ctx, d.key(), "list")
	return d.folder.List(ctx)
}

func (d secretsDir) key() string { return d.on.Sandbox + "/secrets" }

// Remove refuses a process that found the name by listing the folder, as rm -r does.
func (d secretsDir) Remove(ctx context.Context, name string, _ bool) error {
	if d.t.deeds.count(ctx, d.key()) > 0 {
		return report(d.errs, "rm "+name, fs.Errorf(syscall.EPERM,
			"rm -r deletes no secret and no sandbox; for a sandbox use rmdir, and for a secret write secret -d %s to ctl", name))
	}
	return report(d.errs, "rm "+name, d.t.run(ctx, ops.RemoveSecret{On: d.on, Name: name}))
}

// A secretFile reads as empty, where a refusal would trouble grep -r.
type secretFile struct {
	isFile
	secretsOwner
	name string
}

func (secretFile) Stat(context.Context) (fs.Attr, error) {
	return newAttr(syscall.S_IFREG|0o600, 0, time.Unix(0, 0), fs.Control), nil
}

func (f secretFile) Open(context.Context, int) (fs.Handle, error) {
	return &secretHandle{secretFile: f}, nil
}

type secretHandle struct {
	secretFile
	mu    sync.Mutex
	value []byte
}

func (*secretHandle) Read(context.Context, []byte, int64) (int, error) { return 0, nil }

func (h *secretHandle) Write(_ context.Context, p []byte, _ int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// This much is more than a value may have, so Finish refuses it.
	const enough = 64 << 10
	h.value = append(h.value, p[:min(len(p), enough-len(h.value))]...)
	return len(p), nil
}

func (h *secretHandle) Finish(ctx context.Context) error {
	h.mu.Lock()
	value := h.value
	h.value = nil
	h.mu.Unlock()
	if len(value) == 0 {
		return nil
	}
	return report(h.errs, "secret "+h.name, h.t.run(ctx, ops.SetSecret{On: h.on, Name: h.name, SetSecret: wire.SetSecret{Value: new(string(value))}}))
}

func (*secretHandle) Close() error { return nil }
