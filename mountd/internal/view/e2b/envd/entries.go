package envd

import (
	iofs "io/fs"
	"path"
	"syscall"
	"time"

	"harness/mountd/internal/livefile"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
)

// metadataPrefix begins the names of the extended attributes that hold a file's metadata.
const metadataPrefix = "user.e2b."

func onEntry(c *call.Call, name, user string) ops.OnEntry {
	return ops.OnEntry{OnPath: ops.OnPath{On: c.On(), Path: fromHome(name)}, User: user, Xattrs: metadataPrefix}
}

func (r rpc) at(name string) ops.OnEntry { return onEntry(r.Call, name, r.user()) }

// An entry of a link has the type and the mode of what that leads to.
type entry struct {
	Name          string            `json:"name"`
	Type          string            `json:"type,omitempty"` // none for a device, a pipe or a socket
	Path          string            `json:"path"`
	Size          int64             `json:"size,string"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

func entryOf(e livefile.Entry) *entry {
	described := &entry{Name: path.Base(e.Path), Path: e.Path, Size: e.Attr.Size, Permissions: permissionsOf(e.Attr.Mode), Owner: e.Owner, Group: e.Group,
		ModifiedTime: timestampOf(e.Attr.Mtime), SymlinkTarget: e.Target, IsSymlink: e.Attr.Type() == syscall.S_IFLNK, Metadata: e.Xattrs}
	mode := e.Attr.Mode
	if described.IsSymlink {
		described.Type, mode = "FILE_TYPE_SYMLINK", e.TargetMode
	}
	switch mode & syscall.S_IFMT {
	case syscall.S_IFREG:
		described.Type = "FILE_TYPE_FILE"
	case syscall.S_IFDIR:
		described.Type = "FILE_TYPE_DIRECTORY"
	}
	described.Mode = mode & 0o777
	return described
}

// timestampOf gives the start of 1970 for a time that JSON or the SDKs could not take.
func timestampOf(t time.Time) time.Time {
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Unix(0, 0).UTC()
	}
	return t
}

// permissionsOf writes a mode as Go does, since E2B's own program is written in it.
func permissionsOf(mode uint32) string {
	converted := iofs.FileMode(mode & 0o777)
	switch mode & syscall.S_IFMT {
	case syscall.S_IFDIR:
		converted |= iofs.ModeDir
	case syscall.S_IFLNK:
		converted |= iofs.ModeSymlink
	}
	for bit, flag := range map[uint32]iofs.FileMode{syscall.S_ISUID: iofs.ModeSetuid, syscall.S_ISGID: iofs.ModeSetgid, syscall.S_ISVTX: iofs.ModeSticky} {
		if mode&bit != 0 {
			converted |= flag
		}
	}
	return converted.String()
}

type pathRequest struct {
	Path string `json:"path"`
}

type entryAnswer struct {
	Entry *entry `json:"entry"`
}

func askEntry(r rpc, request ops.Typed[livefile.Entry]) (entryAnswer, error) {
	found, err := ask(r, request)
	if err != nil {
		return entryAnswer{}, err
	}
	return entryAnswer{entryOf(found)}, nil
}

func stat(r rpc, in *pathRequest) (entryAnswer, error) {
	return askEntry(r, ops.StatFile{OnEntry: r.at(in.Path)})
}

func makeDir(r rpc, in *pathRequest) (entryAnswer, error) {
	return askEntry(r, ops.CreateFolder{OnEntry: r.at(in.Path)})
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func move(r rpc, in *moveRequest) (entryAnswer, error) {
	return askEntry(r, ops.MoveFile{OnEntry: r.at(in.Source), Destination: fromHome(in.Destination)})
}

func remove(r rpc, in *pathRequest) (empty, error) {
	return tell(r, ops.RemoveTree{OnEntry: r.at(in.Path)})
}

type listRequest struct {
	Path  string `json:"path"`
	Depth int    `json:"depth"`
}

type listing struct {
	Entries []*entry `json:"entries,omitempty"`
}

func listDir(r rpc, in *listRequest) (list listing, err error) {
	found, err := ask(r, ops.ListFolder{OnEntry: r.at(in.Path), Depth: in.Depth})
	for _, e := range found {
		list.Entries = append(list.Entries, entryOf(e))
	}
	return list, err
}
