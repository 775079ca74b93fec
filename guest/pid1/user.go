package pid1

import (
	"cmp"
	"errors"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"

	"harness/fs"
	"harness/guest/internal/mux"
	"harness/guest/internal/protocol"
)

// containerIDs is how many user and group IDs a container has.
const containerIDs = 1 << 16

// An account is who a job runs as.
type account struct {
	protocol.User
	groups []int
	shell  string // as /etc/passwd has it; empty for the usual root, whose entry is not read
}

// findAccount takes a user as Docker does.
func findAccount(asked string) (*account, error) {
	if protocol.IsRoot(asked) {
		return &account{User: protocol.Root()}, nil
	}
	found, err := accountIn(asked, readEntries("/etc/passwd"), readEntries("/etc/group"))
	if err == nil && contained() && max(found.UID, found.GID) >= containerIDs {
		return nil, fs.Errorf(unix.EINVAL, "the user %s is %d:%d, and a container has IDs up to %d; choose another, or a VM", asked, found.UID, found.GID, containerIDs-1)
	}
	return found, err
}

func readEntries(file string) string {
	text, _ := os.ReadFile(file) // an image need not have it
	return string(text)
}

// withIDs leaves out comments, and the lines that lack a number where one
// belongs. The library would take those for root's.
func withIDs(text string, fields ...int) *strings.Reader {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		entry := strings.Split(strings.TrimSpace(line), ":")
		lacks := func(field int) bool {
			if field >= len(entry) {
				return true
			}
			_, err := strconv.ParseUint(entry[field], 10, 31)
			return err != nil
		}
		if !strings.HasPrefix(entry[0], "#") && !slices.ContainsFunc(fields, lacks) {
			kept.WriteString(line)
		}
	}
	return strings.NewReader(kept.String())
}

func accountIn(asked, passwd, groups string) (*account, error) {
	name, group, _ := strings.Cut(asked, ":")
	ids, err := user.GetExecUser(asked, nil, withIDs(passwd, 2, 3), withIDs(groups, 2))
	switch {
	case errors.Is(err, user.ErrNoPasswdEntries):
		return nil, fs.Errorf(unix.EINVAL, "there is no user %q in the guest's /etc/passwd; add it as root, or give another user or an ID", name)
	case errors.Is(err, user.ErrNoGroupEntries):
		return nil, fs.Errorf(unix.EINVAL, "there is no group %q in the guest's /etc/group; add it as root, or give another group or an ID", group)
	case err != nil:
		return nil, fs.Errorf(unix.EINVAL, "the user %q cannot be used: %v", asked, err)
	}
	a := &account{User: protocol.User{Name: strconv.Itoa(ids.Uid), Home: path.Join("/", ids.Home), UID: uint32(ids.Uid), GID: uint32(ids.Gid)},
		groups: ids.Sgids, shell: shell}
	if !slices.Contains(a.groups, ids.Gid) {
		a.groups = append(a.groups, ids.Gid)
	}
	// Two names may share an ID. This has been parsed once without an error.
	entries, _ := user.ParsePasswdFilter(withIDs(passwd, 2, 3), func(u user.User) bool { return u.Uid == ids.Uid })
	if len(entries) > 0 {
		entry := entries[max(0, slices.IndexFunc(entries, func(u user.User) bool { return u.Name == name }))]
		a.Name, a.shell = entry.Name, cmp.Or(entry.Shell, shell)
	}
	return a, nil
}

func (a *account) isUsualRoot() bool { return a.shell == "" }

// variables returns those that describe the user.
func (a *account) variables() []string {
	all := []string{"HOME=" + a.Home, "USER=" + a.Name, "LOGNAME=" + a.Name}
	if !a.isUsualRoot() {
		all = append(all, "SHELL="+a.loginShell())
	}
	return all
}

// loginShell gives sh to a service's account, whose own only refuses.
func (a *account) loginShell() string {
	own := a.shell
	if a.isUsualRoot() {
		if entry, err := accountIn(a.Name, readEntries("/etc/passwd"), ""); err == nil {
			own = entry.shell
		}
	}
	if name := path.Base(own); name == "nologin" || name == "false" || unix.Access(own, unix.X_OK) != nil {
		return shell
	}
	return own
}

func (a *account) credential() *syscall.Credential {
	if a.isUsualRoot() {
		return nil
	}
	c := &syscall.Credential{Uid: a.UID, Gid: a.GID}
	for _, group := range a.groups {
		c.Groups = append(c.Groups, uint32(group))
	}
	return c
}

// look runs a function with the user's access to files, and no more.
func (a *account) look(at func()) {
	if a.isUsualRoot() {
		at()
		return
	}
	// These calls change one thread. If one fails, so does the job's start.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	setUser, setGroup := unix.Setfsuid, unix.Setfsgid
	if underGVisor() {
		setUser, setGroup = setEffectiveID(unix.SYS_SETRESUID), setEffectiveID(unix.SYS_SETRESGID)
	}
	_, _, _ = unix.Setgroups(a.groups), setGroup(int(a.GID)), setUser(int(a.UID))
	defer func() { _, _, _ = setUser(0), setGroup(0), unix.Setgroups(nil) }()
	at()
}

// workingDir returns where a job starts that asked for a folder, or for none.
func (a *account) workingDir(asked string) (dir string, onDisk bool, err error) {
	dir = asked
	if !path.IsAbs(dir) {
		dir = path.Join(a.Home, dir)
	}
	var stat unix.Stat_t
	a.look(func() { err = statPatiently(dir+"/.", &stat) })
	switch {
	case err == nil:
		return dir, unix.Major(stat.Dev) != 0, nil
	case asked == "":
		return "/", true, nil
	case errors.Is(err, unix.EACCES):
		return "", false, fs.Errorf(unix.EACCES, "the job can't run in %s: the user %s may not enter it; name another folder or user", dir, a.Name)
	}
	return "", false, fs.Errorf(fs.Errno(err), "the job can't run in %s: %w; make that folder or name another", dir, err)
}

// give makes a file of init's the user's.
func (a *account) give(file string) error {
	if a.isUsualRoot() {
		return nil
	}
	return unix.Lchown(file, int(a.UID), int(a.GID))
}

func serveUser(stream *mux.Stream, body []byte) {
	var asked protocol.User
	if protocol.Decode(body, &asked) != nil {
		return
	}
	found, err := findAccount(asked.Name)
	answer := protocol.Append(nil, protocol.Answer, protocol.ReplyTo(0, err))
	if err == nil {
		found.Home, _, _ = found.workingDir("") // that never fails
		answer = protocol.Append(answer, protocol.OpenUser, &found.User)
	}
	_, _ = stream.Write(answer) // it fails only if the host has gone
}
