package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"harness/fs"
	"harness/mountd/wire"
)

const (
	maxFile      = 16 << 20
	defaultLines = 2000
)

func (s *server) fileTools() []tool {
	return []tool{
		define(s, "read", reads, "Read a text file in a sandbox, or list a folder. Of a long file you get a part, and are told where to go on.", s.read),
		define(s, "write", changes, "Make a file in a sandbox, and its folders. To replace one you must have read it, and it must not have changed since.", s.write),
		define(s, "edit", changes, "Replace an exact piece of text in a file in a sandbox. It is refused if the file has changed since you read it.", s.edit),
	}
}

// A place is the arguments that name a file.
type place struct {
	target
	Path string `json:"path" jsonschema:"in the sandbox: absolute, or from where its commands start"`
}

func (s *server) viewOf(ctx context.Context, p place) (view, error) {
	if p.Path == "" {
		return view{}, fs.Errorf(syscall.EINVAL, "path is empty")
	}
	box, err := s.find(ctx, p.target)
	if err != nil {
		return view{}, err
	}
	return s.views.open(box.ID, path.Clean(wire.GuestPath(p.Path, box.WorkDir, box.Home))), nil
}

type readInput struct {
	place
	Offset int `json:"offset,omitempty" jsonschema:"the first line, counting from 1"`
	Limit  int `json:"limit,omitempty" jsonschema:"how many lines; 2000 if left out"`
}

func (s *server) read(ctx context.Context, in readInput) ([]sdk.Content, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return nil, fs.Errorf(syscall.EINVAL, "offset and limit cannot be negative")
	}
	v, err := s.viewOf(ctx, in.place)
	if err != nil {
		return nil, err
	}
	defer v.close()
	file, err := s.Daemon.ReadFile(ctx, v.sandbox, v.path, maxFile)
	if errors.Is(err, syscall.ENOENT) {
		v.see("")
	}
	if err != nil {
		return nil, err
	}
	if file.IsFolder {
		return sayLines(file.Names, "[the folder is empty]"), nil
	}
	content, err := excerpt(string(file.Content), max(in.Offset, 1), cmp.Or(in.Limit, defaultLines))
	if err == nil {
		v.see(file.ETag)
	}
	return content, err
}

// excerpt answers with whole lines, exactly, and then with a note if there are more.
func excerpt(text string, first, limit int) ([]sdk.Content, error) {
	switch {
	case text == "":
		return say("[the file is empty]"), nil
	case strings.Contains(text, "\x00"):
		return say(fmt.Sprintf("[a binary file of %d bytes; look into it with run]", len(text))), nil
	}
	var shown strings.Builder
	total, last, note := 0, first-1, ""
	for line := range strings.Lines(text) {
		if total++; total != last+1 || total-first >= limit {
			continue
		}
		if total == first && len(line) > maxAnswer {
			line, note = line[:maxAnswer], "; that line is cut short, and run can show the rest"
		}
		if shown.Len()+len(line) <= maxAnswer {
			shown.WriteString(line)
			last++
		}
	}
	switch {
	case first > total:
		return nil, fs.Errorf(syscall.EINVAL, "offset is %d, and the file has %d lines", first, total)
	case last < total:
		note += fmt.Sprintf("; go on with offset %d", last+1)
	case first == 1 && note == "":
		return say(text), nil
	}
	return say(shown.String(), fmt.Sprintf("[lines %d to %d of %d%s]", first, last, total, note)), nil
}

type writeInput struct {
	place
	Content string `json:"content"`
}

func (s *server) write(ctx context.Context, in writeInput) ([]sdk.Content, error) {
	if strings.HasSuffix(in.Path, "/") {
		return nil, fs.Errorf(syscall.EISDIR, "%.200q names a folder; give a file's path", in.Path)
	}
	v, err := s.viewOf(ctx, in.place)
	if err != nil {
		return nil, err
	}
	defer v.close()
	tag, err := s.Daemon.WriteFile(ctx, v.sandbox, v.path, []byte(in.Content), v.seen())
	if errors.Is(err, syscall.ENOENT) && v.seen() == "" {
		// If this fails, the second write says what is in the way.
		_ = s.Daemon.MakeFolder(ctx, v.sandbox, path.Dir(v.path))
		tag, err = s.Daemon.WriteFile(ctx, v.sandbox, v.path, []byte(in.Content), "")
	}
	if err != nil {
		return nil, v.explain(err)
	}
	v.see(tag)
	return say(fmt.Sprintf("Wrote %d bytes to %s.", len(in.Content), v.path)), nil
}

// explain puts a stale write in the agent's terms, which have no ETags.
func (v view) explain(err error) error {
	switch {
	case v.seen() != "" && (errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.ENOENT)):
		return fs.Errorf(syscall.ESTALE, "%.200q has changed since you read it, so nothing was written; read it again", v.path)
	case errors.Is(err, syscall.ESTALE):
		return fs.Errorf(syscall.ESTALE, "%.200q exists and you have not read it, so nothing was written; read it first", v.path)
	}
	return err
}

type editInput struct {
	place
	Old string `json:"old_text" jsonschema:"exactly as it stands in the file, with enough around it to be unique"`
	New string `json:"new_text"`
	All bool   `json:"replace_all,omitempty" jsonschema:"replace it everywhere that it stands"`
}

func (s *server) edit(ctx context.Context, in editInput) ([]sdk.Content, error) {
	v, err := s.viewOf(ctx, in.place)
	if err != nil {
		return nil, err
	}
	defer v.close()
	file, err := s.Daemon.ReadFile(ctx, v.sandbox, v.path, maxFile)
	switch {
	case err != nil:
		return nil, v.explain(err)
	case file.IsFolder:
		return nil, fs.Errorf(syscall.EISDIR, "%.200q is a folder", v.path)
	case v.seen() != "" && v.seen() != file.ETag:
		return nil, v.explain(syscall.ESTALE)
	}
	edited, count, err := in.applyTo(string(file.Content))
	if err != nil {
		return nil, err
	}
	tag, err := s.Daemon.WriteFile(ctx, v.sandbox, v.path, []byte(edited), file.ETag)
	if err != nil {
		return nil, v.explain(err)
	}
	// To edit a file unread is not to have seen the rest of it.
	if v.seen() != "" {
		v.see(tag)
	}
	return say(fmt.Sprintf("Made %d replacement(s) in %s.", count, v.path)), nil
}

func (in editInput) applyTo(text string) (edited string, count int, err error) {
	// Models seldom repeat a file's carriage returns.
	if strings.Count(text, "\r\n") == strings.Count(text, "\n") && strings.Contains(text, "\n") && !strings.Contains(in.Old+in.New, "\r") {
		in.Old, in.New = strings.ReplaceAll(in.Old, "\n", "\r\n"), strings.ReplaceAll(in.New, "\n", "\r\n")
	}
	switch count = strings.Count(text, in.Old); {
	case in.Old == "":
		return "", 0, fs.Errorf(syscall.EINVAL, "old_text is empty; to fill a file, use write")
	case count == 0:
		return "", 0, fs.Errorf(syscall.EINVAL, "old_text is not in the file; read it, and copy the text exactly")
	case count > 1 && !in.All:
		return "", 0, fs.Errorf(syscall.EINVAL, "old_text stands in %d places; give more of what is around it, or set replace_all", count)
	case len(text)+count*(len(in.New)-len(in.Old)) > maxFile:
		return "", 0, fs.Errorf(syscall.EFBIG, "the file would be over the limit of %d MiB; change it with run", maxFile>>20)
	}
	return strings.ReplaceAll(text, in.Old, in.New), count, nil
}
