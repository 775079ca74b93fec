package repo

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/hostgit"
)

// A Remote is a repository on a server, which the guest's own git reaches. The
// caller has checked that no field begins with '-', and that Secret names a variable.
type Remote struct {
	URL    string
	Branch string // to work on; "" for the server's default
	Base   string // where Branch starts if the server lacks it
	Secret string // the guest's variable that holds the token's placeholder
	Depth  int
}

// Clone fills the workspace from a server. The notes are sentences for the user.
func Clone(ctx context.Context, guest Guest, r Remote) (notes []string, err error) {
	settings, err := hostgit.GlobalSettings(ctx)
	if err != nil {
		return nil, err
	}
	who := identityOf(settings)
	return r.run(ctx, guest, "git clone", []string{"clone"},
		"base="+r.Base, fmt.Sprint("depth=", r.Depth), "secret="+r.Secret, "name="+who.name, "email="+who.email)
}

// Push commits all that changed in the workspace, and pushes HEAD, never by
// force. It refuses conflict markers. An empty message stands for the default.
func Push(ctx context.Context, guest Guest, r Remote, sandbox, message string) error {
	return r.push(ctx, guest, "head", sandbox, message)
}

// PushAll is Push, and also pushes the branches that the server lacks. It
// succeeds only if the server then says that it has all the work in the workspace.
func PushAll(ctx context.Context, guest Guest, r Remote, sandbox, message string) error {
	return r.push(ctx, guest, "all", sandbox, message)
}

func (r Remote) push(ctx context.Context, guest Guest, scope, sandbox, message string) error {
	if message == "" {
		message = "Save the work of sandbox " + sandbox
	}
	refusals, err := r.run(ctx, guest, "git push", []string{"work", "server", "push"}, "scope="+scope, "message="+message)
	if len(refusals) > 0 {
		return fs.Errorf(syscall.ENOEXEC, "not on the server: %s", strings.Join(refusals, "; "))
	}
	return err
}

// run returns what the scripts have to say to the user.
func (r Remote) run(ctx context.Context, guest Guest, what string, files []string, env ...string) ([]string, error) {
	x, err := openExchange(ctx, guest)
	if err != nil {
		return nil, err
	}
	defer x.close(ctx)
	if err := x.run(ctx, what, files, nil, append(env, "url="+r.URL, "branch="+r.Branch)...); err != nil {
		return nil, err
	}
	said, err := x.lines(ctx, "said")
	return printable(said), err
}
