package tree

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/ctl"
)

// uncommittedFile lists what differs between head and the live disk.
func (t *tree) uncommittedFile(s *sandbox.Sandbox) node {
	return textFile{text: func(ctx, patience context.Context) (string, error) { return t.diff(ctx, patience, s, "") }}
}

// diff has nothing for a reader who will not wait, so that grep -r freezes no guest.
func (t *tree) diff(ctx, patience context.Context, s *sandbox.Sandbox, arguments string) (string, error) {
	if patience.Err() != nil {
		return "", ctx.Err()
	}
	if err := cmp.Or(s.AwaitCreation(ctx), s.Backlog.Wait(ctx)); err != nil {
		return "", err
	}
	what := strings.TrimSpace("diff " + arguments[:min(len(arguments), 400)])
	request, err := ctl.Diff(ops.At(s), arguments)
	if err != nil {
		return "", report(s, what, err)
	}
	result, err := ops.Ask(ctx, t.do, request)
	if err != nil {
		return "", report(s, what, err)
	}
	var text strings.Builder
	for _, change := range result.Changes {
		if request.Patch {
			text.WriteString(change.Patch)
		} else {
			text.WriteString(change.Status + "\t" + change.Path + "\n")
		}
	}
	return text.String(), nil
}

// A diffFile takes the arguments of a diff, and gives its result on the same descriptor.
type diffFile struct {
	isFile
	t *tree
	s *sandbox.Sandbox
}

func (diffFile) Stat(context.Context) (fs.Attr, error) { return controlAttr(), nil }

func (f diffFile) Open(_ context.Context, flags int) (fs.Handle, error) {
	if flags&syscall.O_ACCMODE == syscall.O_WRONLY {
		return nil, report(f.s, "diff", fs.Errorf(syscall.EINVAL, "the answer comes on the descriptor that asked; open it for both, as with exec 3<>diff"))
	}
	return &diffHandle{file: f, flags: flags}, nil
}

type diffHandle struct {
	file  diffFile
	flags int

	mu        sync.Mutex
	arguments []byte
	asked     bool            // the arguments have been used
	answer    *strings.Reader // nil until a read has succeeded
}

// Write begins a new question after any read.
func (h *diffHandle) Write(_ context.Context, p []byte, _ int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.asked {
		h.arguments, h.asked, h.answer = nil, false, nil
	}
	if len(h.arguments)+len(p) > ctl.MaxLine {
		return 0, report(h.file.s, "diff", fs.Errorf(syscall.EINVAL, "the line is too long; the limit is 64 KiB"))
	}
	h.arguments = append(h.arguments, p...)
	return len(p), nil
}

// Read keeps its own place, as the kernel's is where the writes ended.
func (h *diffHandle) Read(ctx context.Context, p []byte, _ int64) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.answer == nil {
		h.asked = true
		text, err := h.file.t.diff(ctx, patienceFor(ctx, h.flags), h.file.s, string(h.arguments))
		if err != nil {
			return 0, err
		}
		h.answer = strings.NewReader(text)
	}
	n, _ := h.answer.Read(p) // its only error is the end
	return n, nil
}

func (h *diffHandle) Close() error { return nil }
