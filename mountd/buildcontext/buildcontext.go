// Package buildcontext packs the folder that a Dockerfile is built from, and
// says which of its files a .dockerignore leaves out.
package buildcontext

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	iofs "io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"harness/fs"
)

const (
	// UsualFile is the Dockerfile of a build that names none.
	UsualFile = "Dockerfile"
	// IgnoreFile lists what to leave out. As a suffix of the Dockerfile's name, it names a list that wins.
	IgnoreFile = ".dockerignore"
	// PackedFile is where Pack puts the Dockerfile, which may be ignored or lie outside the folder.
	PackedFile = packedFolder + "/" + UsualFile
	// MaxText is the most bytes of a Dockerfile or a .dockerignore.
	MaxText = 1 << 20

	packedFolder = ".harness-build"
)

// Ignored tells the paths that a .dockerignore leaves out.
type Ignored struct {
	patterns *patternmatcher.PatternMatcher
}

// ParseIgnored reads a .dockerignore.
func ParseIgnored(text []byte) (ignored Ignored, err error) {
	lines, err := ignorefile.ReadAll(bytes.NewReader(text))
	if err == nil {
		ignored.patterns, err = patternmatcher.New(lines)
	}
	if err != nil {
		return ignored, errPattern(err)
	}
	return ignored, nil
}

func errPattern(err error) error {
	return fs.Errorf(syscall.EINVAL, "%s has a bad pattern: %w", IgnoreFile, err)
}

// Has takes a path from the top of the context.
func (i Ignored) Has(name string) (bool, error) {
	matched, err := i.patterns.MatchesOrParentMatches(name)
	if err != nil {
		return false, errPattern(err)
	}
	return matched, nil
}

// mayKeepBelow reports whether a pattern with "!" could bring back something in an ignored folder.
func (i Ignored) mayKeepBelow(folder string) bool {
	return slices.ContainsFunc(i.patterns.Patterns(), func(p *patternmatcher.Pattern) bool {
		fixed := p.String()
		if at := strings.IndexAny(fixed, `*?[\`); at >= 0 {
			fixed = fixed[:at]
		}
		return p.Exclusion() && (strings.HasPrefix(fixed, folder+"/") || fixed != p.String() && strings.HasPrefix(folder, fixed))
	})
}

// A Folder is a context on this machine.
type Folder struct {
	dir        string
	dockerfile []byte
	ignored    Ignored
}

// Open reads the Dockerfile, which if file is empty is the folder's own.
func Open(dir, file string) (Folder, error) {
	f := Folder{dir: dir}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return f, fs.Errorf(cmp.Or(fs.Errno(err), syscall.ENOTDIR), "%.200q is not a folder; name the one that holds the Dockerfile", dir)
	}
	file = cmp.Or(file, filepath.Join(dir, UsualFile))
	var err error
	if f.dockerfile, err = readText(file); err != nil {
		return f, fs.Errorf(fs.Errno(err), "cannot read the Dockerfile: %w", err)
	}
	patterns, err := readText(file + IgnoreFile)
	if errors.Is(err, os.ErrNotExist) {
		patterns, err = readText(filepath.Join(dir, IgnoreFile))
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return f, err
	}
	f.ignored, err = ParseIgnored(patterns)
	return f, err
}

func readText(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, MaxText+1))
	if len(text) > MaxText {
		return nil, ErrTooLong(name)
	}
	return text, err
}

// ErrTooLong refuses a file of over MaxText bytes.
func ErrTooLong(name string) error {
	return fs.Errorf(syscall.EFBIG, "%.200q is over the limit of %d MiB", name, MaxText>>20)
}

// Pack writes a tar of what is not ignored, with the Dockerfile as PackedFile.
// It follows no link, and does not read the ignored files.
func (f Folder) Pack(w io.Writer) error {
	root, err := os.OpenRoot(f.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	p := packer{root: root, archive: tar.NewWriter(w), ignored: f.ignored}
	if err := p.addFolder("."); err != nil {
		return err
	}
	for name, text := range map[string][]byte{PackedFile: f.dockerfile, PackedFile + IgnoreFile: []byte(packedFolder)} {
		if err := p.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}); err != nil {
			return err
		}
		if _, err := p.archive.Write(text); err != nil {
			return err
		}
	}
	return p.archive.Close()
}

type packer struct {
	root    *os.Root
	archive *tar.Writer
	ignored Ignored
	waiting []*tar.Header // ignored folders, which are written only if something in them is
}

func (p *packer) addFolder(name string) error {
	folder, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(-1)
	_ = folder.Close()
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		err = p.add(path.Join(name, names[i]))
	}
	return err
}

func (p *packer) add(name string) error {
	ignored, err := p.ignored.Has(name)
	if err != nil || ignored && !p.ignored.mayKeepBelow(name) {
		return err
	}
	info, err := p.root.Lstat(name)
	if err != nil || ignored && !info.IsDir() || info.Mode()&iofs.ModeSocket != 0 {
		return err
	}
	header, err := p.describe(name, info)
	if err != nil {
		return err
	}
	if ignored {
		before := len(p.waiting)
		p.waiting = append(p.waiting, header)
		defer func() { p.waiting = p.waiting[:min(before, len(p.waiting))] }()
		return p.addFolder(name)
	}
	for _, due := range append(p.waiting, header) {
		if err := p.archive.WriteHeader(due); err != nil {
			return err
		}
	}
	p.waiting = nil
	switch {
	case info.IsDir():
		return p.addFolder(name)
	case info.Mode().IsRegular():
		return p.addContent(name, header.Size)
	}
	return nil
}

func (p *packer) describe(name string, info iofs.FileInfo) (header *tar.Header, err error) {
	var target string
	if info.Mode()&iofs.ModeSymlink != 0 {
		if target, err = p.root.Readlink(name); err != nil {
			return nil, err
		}
	}
	if header, err = tar.FileInfoHeader(info, target); err == nil {
		header.Name, header.Format = name, tar.FormatPAX
	}
	return header, err
}

func (p *packer) addContent(name string, size int64) error {
	file, err := p.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe by now
	if err != nil {
		return fs.Errorf(fs.Errno(err), "%w; name it in %s to leave it out", err, IgnoreFile)
	}
	defer file.Close()
	if _, err = io.CopyN(p.archive, file, size); errors.Is(err, io.EOF) {
		return fs.Errorf(syscall.ESTALE, "%.200q shrank while it was read; build again", name)
	}
	return err
}
