package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/capability"
)

// Install says how an agent gets into a guest. It is fetched on the host, where
// none of its code runs.
type Install struct {
	NPM     []string // packages, with their versions
	Program string   // its path under node_modules
	Node    bool     // the program is a script for Node.js
}

const (
	// Root is the guest's folder of installed harnesses.
	Root = "/opt/harness"
	// AllCapability installs every harness.
	AllCapability = "all_harness"

	nodeID      = "nodejs"
	nodePackage = "nodejs=22.22.3"
)

func (i Install) check() error {
	isOption := func(name string) bool { return strings.HasPrefix(name, "-") }
	if (len(i.NPM) > 0) != (i.Program != "") || slices.ContainsFunc(i.NPM, isOption) {
		return errors.New("install needs both npm, which lists packages, and program")
	}
	return nil
}

// Possible says what the host lacks for the installation.
func (i Install) Possible() error {
	if _, err := exec.LookPath("npm"); err != nil && len(i.NPM) > 0 {
		return fs.Errorf(syscall.ENOTSUP, "the agent is fetched with npm, which is not on the daemon's PATH; install that")
	}
	if _, err := exec.LookPath("micromamba"); err != nil && i.Node {
		return fs.Errorf(syscall.ENOTSUP, "the agent needs Node.js 22, which is fetched with micromamba, and that is not on the daemon's PATH; install it")
	}
	return nil
}

func (h Harness) binDir() string { return path.Join(Root, h.ID, "bin") }

// Additions returns all that a guest needs of the harness.
func (h Harness) Additions() (all []image.Addition) {
	if h.Install.Node {
		all = append(all, nodeAddition())
	}
	if len(h.Install.NPM) > 0 {
		all = append(all, h.addition())
	}
	return all
}

func (h Harness) addition() image.Addition {
	if len(h.Install.NPM) == 0 {
		return image.Addition{}
	}
	return image.Addition{Name: h.ID, Dir: path.Join(Root, h.ID), Version: fmt.Sprint(h.Install, h.Command[0]), Fill: h.fill}
}

func (h Harness) fill(ctx context.Context, folder string) error {
	if err := h.Install.Possible(); err != nil {
		return err
	}
	options := []string{"install", "--prefix", folder, "--ignore-scripts", "--omit=optional", "--no-bin-links", "--no-audit", "--no-fund", "--loglevel=error"}
	if err := fetch(ctx, folder, "npm", slices.Concat(options, h.Install.NPM)...); err != nil {
		return err
	}
	if _, err := os.Stat(filepath.Join(folder, "node_modules", h.Install.Program)); err != nil {
		return fs.Errorf(syscall.ENOENT, "the packages of the harness %s have no program %s; mend its file", h.ID, h.Install.Program)
	}
	words := []string{"exec", path.Join(Root, h.ID, "node_modules", h.Install.Program)}
	if h.Install.Node {
		words = slices.Insert(words, 1, path.Join(Root, nodeID, "bin/node"))
	}
	launcher := "#!/bin/sh\n" + quote(words...) + ` "$@"` + "\n"
	return errors.Join(os.Mkdir(filepath.Join(folder, "bin"), 0o755),
		os.WriteFile(filepath.Join(folder, "bin", filepath.Base(h.Command[0])), []byte(launcher), 0o755))
}

func nodeAddition() image.Addition {
	dir := path.Join(Root, nodeID)
	return image.Addition{Name: nodeID, Dir: dir, Version: nodePackage, Fill: func(ctx context.Context, folder string) error {
		if err := (Install{Node: true}).Possible(); err != nil {
			return err
		}
		// It wants to make the folder itself.
		if err := os.Remove(folder); err != nil {
			return err
		}
		err := fetch(ctx, filepath.Dir(folder), "micromamba", "create", "--yes", "--quiet", "--prefix", folder, "--relocate-prefix", dir,
			"--root-prefix", filepath.Join(filepath.Dir(folder), "mamba"), "--override-channels", "--channel", "conda-forge", nodePackage)
		return errors.Join(err, os.RemoveAll(filepath.Join(folder, "include")))
	}}
}

func fetch(ctx context.Context, dir, client string, args ...string) error {
	command := exec.CommandContext(ctx, client, args...)
	command.Dir = dir
	said, err := command.CombinedOutput()
	if err != nil {
		return fs.Errorf(syscall.EIO, "%s failed (%s), and said %q", client, err.Error(), strings.TrimSpace(string(said[max(0, len(said)-1000):])))
	}
	return nil
}

// Capabilities returns one for each harness, which installs it, and one for all.
func (c Catalog) Capabilities() []capability.Capability {
	every := capability.Capability{ID: AllCapability, Label: "All agents", Description: "Install every coding agent.", Includes: []string{nodeID}}
	all := []capability.Capability{{ID: nodeID, Label: "Node.js", Description: "Install the Node.js that some agents run on.",
		Adds: nodeAddition(), Path: path.Join(Root, nodeID, "bin")}}
	for _, h := range c.All() {
		one := capability.Capability{ID: h.ID, Label: h.Label, Description: "Install this coding agent.", Adds: h.addition(), Path: h.binDir()}
		if h.Install.Node {
			one.Includes = []string{nodeID}
		}
		all, every.Includes = append(all, one), append(every.Includes, h.ID)
	}
	return append(all, every)
}

// Lacking returns the IDs among Capabilities that this host cannot install.
func (c Catalog) Lacking() (ids []string) {
	for _, h := range c.All() {
		if h.Install.Possible() != nil {
			ids = append(ids, h.ID, AllCapability)
		}
	}
	if (Install{Node: true}).Possible() != nil {
		ids = append(ids, nodeID)
	}
	return ids
}
