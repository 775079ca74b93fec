package hostgit

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const nobody = 65534

// forOwner returns the git for a repository whose .git has the given owner.
func forOwner(dir string, uid uint32) Git {
	g := Git{dir: dir, env: inherited()}
	if os.Geteuid() != 0 || uid == 0 {
		return g
	}
	g.as = &syscall.Credential{Uid: uid, Gid: nobody}
	g.env = slices.DeleteFunc(g.env, func(variable string) bool {
		return strings.HasPrefix(variable, "XDG_CONFIG_HOME=") || strings.HasPrefix(variable, "GIT_CONFIG_GLOBAL=")
	})
	account, err := user.LookupId(strconv.Itoa(int(uid)))
	if err != nil {
		// An owner without an account has no home, and the group of the folder.
		var st syscall.Stat_t
		if syscall.Stat(dir, &st) == nil && st.Uid == uid && st.Gid != 0 {
			g.as.Gid = st.Gid
		}
		return g.Env("HOME=" + os.DevNull)
	}
	others, _ := account.GroupIds()
	for _, group := range append([]string{account.Gid}, others...) {
		if id, err := strconv.ParseUint(group, 10, 32); err == nil {
			g.as.Groups = append(g.as.Groups, uint32(id))
		}
	}
	if len(g.as.Groups) > 0 {
		g.as.Gid = g.as.Groups[0]
	}
	return g.Env("HOME="+account.HomeDir, "USER="+account.Username, "LOGNAME="+account.Username)
}

// ReadFile reads a file with the rights that git has, so that a user's
// configuration cannot name one of root's. A missing file is empty.
func (g Git) ReadFile(ctx context.Context, name string) ([]byte, error) {
	info, err := os.Stat(name)
	switch {
	case errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		return nil, nil
	case err != nil || info.Size() == 0:
		return nil, err
	case g.as == nil:
		return os.ReadFile(name)
	}
	var content bytes.Buffer
	err = g.run(ctx, &content, "reading "+name, "cat", "--", name)
	return content.Bytes(), err
}
