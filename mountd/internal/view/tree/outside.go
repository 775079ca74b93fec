package tree

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/outside"
	"harness/mountd/internal/view/ctl"
)

// findInRoot adds names that no sandbox can have. They are not listed, so that
// the root lists only ctl, err and sandboxes.
func (t *tree) findInRoot(listed folder) func(name string) node {
	return func(name string) node {
		switch name {
		case ".secrets":
			return t.secretsDir(t.world.Secrets(nil), t.host)
		case ".images":
			return textFile{sized: always, text: t.listImages}
		}
		return listed.child(name)
	}
}

func (t *tree) listImages(_, _ context.Context) (string, error) {
	images, err := t.world.Images()
	var text strings.Builder
	for _, image := range images {
		fmt.Fprintln(&text, image.Digest, image.Size, ctl.OneLine(image.Name))
	}
	return text.String(), err
}

func (t *tree) netlogFile(s *sandbox.Sandbox) node {
	return instantFile(func() string {
		var text strings.Builder
		for _, entry := range t.world.Netlog(s) {
			fmt.Fprintln(&text, ctl.OneLine(entry.String()))
		}
		return text.String()
	})
}

// A secretsDir has a file for each secret, which takes its value.
type secretsDir struct {
	folder
	secrets outside.Secrets
	errs    reporter
}

func (t *tree) secretsDir(secrets outside.Secrets, errs reporter) node {
	return secretsDir{secrets: secrets, errs: errs, folder: folder{modified: t.started, children: func() (children []child) {
		for _, info := range secrets.List() {
			children = append(children, child{info.Name, secretFile{secrets: secrets, errs: errs, name: info.Name}})
		}
		return children
	}}}
}

func (d secretsDir) Create(ctx context.Context, name string, flags int, _ uint32) (fs.Node, fs.Handle, error) {
	if !sandbox.IsVariable(name) {
		return nil, nil, report(d.errs, "secrets", fs.Errorf(syscall.EINVAL, "a secret is named like a variable; write straight to a file such as API_TOKEN"))
	}
	file := secretFile{secrets: d.secrets, errs: d.errs, name: name}
	handle, err := file.Open(ctx, flags)
	return file, handle, err
}

func (d secretsDir) Remove(_ context.Context, name string, _ bool) error {
	return report(d.errs, "rm "+name, d.secrets.Remove(name))
}

// A secretFile reads as empty, where a refusal would trouble grep -r.
type secretFile struct {
	isFile
	secrets outside.Secrets
	errs    reporter
	name    string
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
	return report(h.errs, "secret "+h.name, h.secrets.Set(ctx, h.name, nil, value))
}

func (*secretHandle) Close() error { return nil }
