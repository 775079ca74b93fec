package remote

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"harness/fs"
	"harness/fs/atomicfile"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/remote/bucket"
)

// A place is a sandbox's name in a remote: REMOTE/NAME.
type place struct {
	*remote
	sandbox string
}

func (p place) String() string { return p.name + "/" + p.sandbox }

func upstreamPath(s *sandbox.Sandbox) string { return filepath.Join(s.Dir(), "upstream") }

// Upstream returns where a sandbox was cloned from or first pushed to, or "".
func Upstream(s *sandbox.Sandbox) string {
	text, _ := os.ReadFile(upstreamPath(s))
	return strings.TrimSpace(string(text))
}

func setUpstream(s *sandbox.Sandbox, p place) error {
	return atomicfile.Write(upstreamPath(s), []byte(p.String()+"\n"))
}

// locate reads REMOTE/NAME, or a remote's URL with /NAME after its path. Without
// a name it leaves that empty.
func (r *Remotes) locate(text string) (place, error) {
	name, box, _ := strings.Cut(strings.TrimRight(text, "/"), "/")
	if strings.HasPrefix(text, "/") || strings.Contains(text, "://") {
		if name, box = r.byURL(text); name == "" {
			return place{}, fs.Errorf(syscall.EPERM, "that URL is not a configured remote's, and no other is used; add it with remote add NAME URL")
		}
	}
	m, err := r.get(name)
	if err == nil && box != "" {
		err = sandbox.CheckName(box)
	}
	return place{m, box}, err
}

// byURL takes a URL with or without its remote's options.
func (r *Remotes) byURL(text string) (name, box string) {
	_, plain, err := bucket.Open(text)
	if err != nil {
		return "", ""
	}
	where, options := cutOptions(plain)
	for _, info := range r.List() {
		its, itsOptions := cutOptions(info.URL)
		switch {
		case options != "" && options != itsOptions:
		case where == its:
			return info.Name, ""
		case where == its+"/"+path.Base(where):
			name, box = info.Name, path.Base(where)
		}
	}
	return name, box
}

func cutOptions(url string) (where, options string) {
	if strings.HasPrefix(url, "/") {
		return url, ""
	}
	where, options, _ = strings.Cut(url, "?")
	return where, options
}

// placeOf fills in what text leaves out from the sandbox's upstream, and then
// with the only remote, or origin, and the sandbox's own name.
func (r *Remotes) placeOf(s *sandbox.Sandbox, text string) (place, error) {
	upstream := Upstream(s)
	if text = cmp.Or(text, upstream); text == "" {
		all := r.List()
		if _, err := r.get("origin"); err == nil {
			text = "origin"
		} else if len(all) == 1 {
			text = all[0].Name
		} else if len(all) == 0 {
			return place{}, fs.Errorf(syscall.ENOENT, "there is no remote; add one with remote add NAME URL")
		} else {
			return place{}, fs.Errorf(syscall.EINVAL, "there are %d remotes, and none is called origin; name one", len(all))
		}
	}
	p, err := r.locate(text)
	if err != nil || p.sandbox != "" {
		return p, err
	}
	if box, same := strings.CutPrefix(upstream, p.name+"/"); same {
		p.sandbox = box
	} else {
		p.sandbox = s.Name()
	}
	return p, nil
}

// Destination returns the REMOTE/NAME that Push would write to.
func (r *Remotes) Destination(s *sandbox.Sandbox, text string) (string, error) {
	p, err := r.placeOf(s, text)
	if err != nil {
		return "", err
	}
	return p.String(), nil
}
