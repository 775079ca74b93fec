package remote

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"harness/cas"
	"harness/fs"
	"harness/mountd/internal/feature/remote/depot"
)

// Offered tells, with no daemon and no network, which chunks the clones of a home
// have yet to download from its remotes. It returns EIO if their list is damaged.
func Offered(home string) (func(cas.Object) bool, error) {
	path := (&Remotes{dir: home}).path()
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	var entries map[string]entry
	if err == nil && json.Unmarshal(text, &entries) != nil {
		return nil, fs.Errorf(syscall.EIO, "%s is damaged", path)
	}
	var catalogs []*depot.Catalog
	for name, e := range entries {
		if e.Download != "" {
			catalogs = append(catalogs, depot.Recall(nil, filepath.Join(home, "remotes", name)))
		}
	}
	return func(o cas.Object) bool {
		return slices.ContainsFunc(catalogs, func(c *depot.Catalog) bool { return c.Offers(o) })
	}, nil
}
