package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"harness/fs"
	"harness/fs/atomicfile"
)

// A Listing describes an image in the cache.
type Listing struct {
	Name, Digest string
	// Size is the bytes that it takes there. Names of one digest share them.
	Size int64
	Made time.Time
}

// An alias says which entry a path or a reference led to.
type alias struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// User stands in for that of a registry's entry that lacks it.
	User *string `json:"user,omitempty"`
	// Parts names the entries that an extended image was put together from.
	Parts []string `json:"parts,omitempty"`
}

// List returns the images in the cache, sorted by name.
func (c Cache) List() ([]Listing, error) {
	aliases, err := c.aliases()
	if err != nil {
		return nil, err
	}
	for _, name := range BuiltIn() {
		aliases = append(aliases, alias{Name: name})
	}
	var list []Listing
	for _, a := range aliases {
		e, err := c.entryOf(a.Name, a.Digest)
		if err != nil {
			return nil, err
		}
		var disk syscall.Stat_t
		if rec, err := e.read(); err == nil && syscall.Stat(filepath.Join(e.dir, baseDisk), &disk) == nil {
			list = append(list, Listing{a.Name, rec.Digest, disk.Blocks * 512, time.Unix(disk.Mtim.Unix())})
		}
	}
	slices.SortFunc(list, func(a, b Listing) int { return cmp.Compare(a.Name, b.Name) })
	return list, nil
}

// Remove forgets an image, and frees its space unless it has another name.
// Disks made from it are unaffected, and its next use gets it anew.
func (c Cache) Remove(ctx context.Context, name string) error {
	absent := fs.Errorf(syscall.ENOENT, "the image %q is not in the cache: see harness images", name)
	if r, ok := findRecipe(name); ok {
		return c.removeBuiltIn(ctx, r, absent)
	}
	if extended, err := c.readAlias(extendedKey(name)); err == nil {
		return errors.Join(c.removeParts(ctx, extended.Parts), c.setAlias(ctx, extendedKey(name), nil))
	}
	key, _, err := canonical(name)
	if err != nil {
		return absent
	}
	if _, err := c.readAlias(key); errors.Is(err, os.ErrNotExist) {
		return absent
	}
	return c.setAlias(ctx, key, nil)
}

func (c Cache) removeBuiltIn(ctx context.Context, r recipe, absent error) error {
	e, err := c.entry(r.entry)
	if err != nil {
		return err
	}
	if _, err := os.Stat(e.dir); err != nil {
		return absent
	}
	return e.remove(ctx)
}

func (e entry) remove(ctx context.Context) error {
	unlock, err := lock(ctx, e.dir+".lock", func() {})
	if err != nil {
		return err
	}
	defer unlock()
	// Without its record the entry is absent, however far the rest gets.
	if err := os.RemoveAll(filepath.Join(e.dir, recordName)); err != nil {
		return err
	}
	return os.RemoveAll(e.dir)
}

func (c Cache) aliasPath(key string) (string, error) {
	names, err := c.entry("names")
	return filepath.Join(names.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(key)))), err
}

func (c Cache) readAlias(key string) (alias, error) {
	path, err := c.aliasPath(key)
	if err != nil {
		return alias{}, err
	}
	return readAliasFile(path)
}

// readAliasFile takes a damaged file for an absent one, which the next import replaces.
func readAliasFile(path string) (a alias, err error) {
	text, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(text, &a) != nil || a.Digest == "") {
		return alias{}, os.ErrNotExist
	}
	return a, err
}

func (c Cache) aliases() (all []alias, err error) {
	names, err := c.entry("names")
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(names.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if a, err := readAliasFile(filepath.Join(names.dir, file.Name())); err == nil && filepath.Ext(file.Name()) == ".json" {
			all = append(all, a)
		}
	}
	return all, nil
}

// setAlias points key at an entry, or with nil at none. The entry that it led
// to before is removed with its last name.
func (c Cache) setAlias(ctx context.Context, key string, to *alias) error {
	path, err := c.aliasPath(key)
	if err != nil {
		return err
	}
	unlock, err := lock(ctx, filepath.Dir(path)+".lock", func() {})
	if err != nil {
		return err
	}
	defer unlock()
	old, _ := readAliasFile(path)
	if to == nil {
		err = os.RemoveAll(path)
	} else {
		err = to.write(path)
	}
	if err != nil || old.Digest == "" {
		return err
	}
	all, err := c.aliases()
	if err != nil || slices.ContainsFunc(all, func(a alias) bool { return a.Digest == old.Digest }) {
		return err
	}
	e, err := c.importedEntry(old.Name, old.Digest)
	if err != nil {
		return err
	}
	return e.remove(ctx)
}

func (a alias) write(path string) error {
	text, err := json.Marshal(a)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return atomicfile.Write(path, text)
}
