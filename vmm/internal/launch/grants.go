package launch

import (
	"os"
	"path/filepath"
)

// An access is what the VMM may do with a path.
type access int

const (
	system access = iota // read and execute, all the way down
	readOnly
	readWrite
	device
	workspace // make, use and remove files and sockets
)

// A grant gives the VMM the host's source, which it knows as path.
type grant struct {
	source, path string
	access       access
}

// grantFiles lists all that the VMM may touch, arranges for it to be found, and
// enters the working folder.
func grantFiles(pl plan) ([]grant, error) {
	jailed := pl.Isolation != noNamespaces
	work := grant{pl.Dir, pl.Dir, workspace}
	if jailed {
		work.path = "/vm"
	}
	grants := append(systemGrants(pl), work)
	for kind, files := range map[access]map[string]string{readOnly: pl.ReadOnly, readWrite: pl.ReadWrite} {
		for name, source := range files {
			g := grant{source, source, kind}
			if jailed {
				g.path = "/files/" + name
			}
			// Under a link, a file does not inherit the rights on the folder.
			if err := os.Symlink(g.path, filepath.Join(pl.Dir, name)); err != nil {
				return nil, err
			}
			grants = append(grants, g)
		}
	}
	if jailed {
		if err := enterJail(pl, grants); err != nil {
			return nil, err
		}
	}
	return grants, os.Chdir(work.path)
}

func systemGrants(pl plan) []grant {
	grants := []grant{{"/dev/null", "/dev/null", device}, {"/dev/urandom", "/dev/urandom", device}}
	if pl.KVM {
		grants = append(grants, grant{kvmDevice, kvmDevice, device})
	}
	paths := []string{"/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/nix/store", "/etc/ld.so.cache"}
	for _, path := range append(append(paths, pl.System...), pl.Binary) {
		if _, err := os.Stat(path); err == nil {
			grants = append(grants, grant{path, path, system})
		}
	}
	return grants
}
