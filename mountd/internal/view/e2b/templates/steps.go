package templates

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/feature/build/dockerfile"
	"harness/mountd/internal/view/e2b/call"
)

// A definition is what the SDK makes of a Template.
type definition struct {
	FromImage, FromTemplate string
	FromImageRegistry       any
	Force                   bool
	Steps                   []step
	StartCmd, ReadyCmd      string
}

type step struct {
	Type      string
	Args      []string
	FilesHash string
	Force     bool
}

// recipe numbers the items as the SDK numbers the steps: from 1, after the base.
func (d definition) recipe(c *call.Call) (*dockerfile.Recipe, error) {
	recipe, err := d.base(c)
	if err != nil {
		return nil, err
	}
	for i, s := range d.Steps {
		items, err := s.items()
		if err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
		for _, item := range items {
			item.Number, item.Fresh = i+1, s.Force
			recipe.Items = append(recipe.Items, item)
		}
	}
	return recipe, nil
}

func (d definition) base(c *call.Call) (*dockerfile.Recipe, error) {
	recipe := &dockerfile.Recipe{From: d.FromImage, Shell: []string{"/bin/bash", "-l", "-c"}}
	switch {
	case d.FromImageRegistry != nil:
		return nil, call.Lacks("a template's own credentials for a registry; the daemon pulls with those of docker login")
	case d.FromTemplate != "":
		keys, err := Resolve(c, d.FromTemplate)
		if err != nil {
			return nil, err
		}
		recipe.From = keys["image"][0]
		for _, user := range keys["user"] {
			recipe.Items = append(recipe.Items, dockerfile.Item{User: user})
		}
	case d.FromImage == "":
		return nil, fs.Errorf(syscall.EINVAL, "the template has neither fromImage nor fromTemplate")
	case strings.TrimSuffix(strings.TrimPrefix(d.FromImage, "docker.io/"), ":latest") == "e2bdev/base":
		recipe.From, recipe.Items = image.Dev, []dockerfile.Item{{User: baseUser}}
	default:
		const allowSudo = "mkdir -p /etc/sudoers.d && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user && chmod 440 /etc/sudoers.d/user"
		recipe.Items = becomeUser(baseUser)
		recipe.Items[0].Script += " && " + allowSudo
	}
	return recipe, nil
}

// becomeUser makes the account if the image lacks it, as E2B does.
func becomeUser(user string) []dockerfile.Item {
	name, _, _ := strings.Cut(user, ":")
	if name == "root" || strings.Trim(name, "0123456789") == "" {
		return []dockerfile.Item{{User: user}}
	}
	script := fmt.Sprintf("{ id -u -- %[1]s >/dev/null 2>&1 || useradd --create-home --shell /bin/bash -- %[1]s; }", shellquote.Join(name))
	return []dockerfile.Item{{Text: "USER " + user, Script: script, As: "root"}, {User: user}}
}

func (s step) arg(at int) string {
	if at < len(s.Args) {
		return s.Args[at]
	}
	return ""
}

func (s step) items() ([]dockerfile.Item, error) {
	kind := strings.ToUpper(s.Type)
	item := dockerfile.Item{Text: kind + " " + s.arg(0)}
	if s.arg(0) == "" || strings.Contains(strings.Join(s.Args, ""), "\x00") {
		return nil, fs.Errorf(syscall.EINVAL, "%.40q needs an argument, and takes no NUL byte", s.Type)
	}
	var err error
	switch kind {
	case "RUN":
		item.Script, item.As = s.arg(0), s.arg(1)
	case "USER":
		return becomeUser(s.arg(0)), nil
	case "WORKDIR":
		item.WorkDir = s.arg(0)
	case "ENV", "ARG":
		if len(s.Args)%2 != 0 {
			return nil, fs.Errorf(syscall.EINVAL, "%s takes pairs of a name and a value", kind)
		}
		for pair := range slices.Chunk(s.Args, 2) {
			item.Set = append(item.Set, [2]string(pair))
		}
	case "COPY":
		item.Text += " " + s.arg(1)
		item.Copy, err = s.copy()
	default:
		err = call.Lacks(fmt.Sprintf("steps of the type %.40q", s.Type))
	}
	return []dockerfile.Item{item}, err
}

// copy takes all of an upload below the last folder that has no wildcard: the SDK has matched the rest.
func (s step) copy() (*dockerfile.Copy, error) {
	source := path.Clean(s.arg(0))
	if at := strings.IndexAny(source, "*?[{"); at >= 0 {
		source = path.Dir(source[:at] + "*")
	}
	if err := checkHash(s.FilesHash); err != nil {
		return nil, err
	}
	if !filepath.IsLocal(source) {
		return nil, fs.Errorf(syscall.EINVAL, "COPY's source %.200q is outside the template's folder", s.arg(0))
	}
	return &dockerfile.Copy{Sources: []string{path.Join(s.FilesHash, source)}, To: cmp.Or(s.arg(1), "."), Chown: s.arg(2), Chmod: s.arg(3)}, nil
}

// hashes lists the uploads that the steps copy from.
func (d definition) hashes() (hashes []string) {
	for _, s := range d.Steps {
		if strings.EqualFold(s.Type, "COPY") {
			hashes = append(hashes, s.FilesHash)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(hashes)))
}
