package envd

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
)

// maxUploaded is the most files in one request.
const maxUploaded = 10_000

// download never compresses, which HTTP leaves to the server.
func download(c *call.Call) error {
	query := c.R.URL.Query()
	content, err := open(c, query.Get("path"), query.Get("username"))
	if err != nil {
		return err
	}
	defer content.Close()
	name, header := path.Base(query.Get("path")), c.W.Header()
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": name}))
	// A browser may show the guest's page, but not run it as this listener's.
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(c.W, c.R, "", time.Time{}, content)
	return nil
}

func open(c *call.Call, name, user string) (io.ReadSeekCloser, error) {
	if isKernels(name) {
		return readKernels(c, name)
	}
	return call.Ask(c, ops.OpenFile{OnEntry: onEntry(c, name, user)})
}

// An uploaded describes a file that was written.
type uploaded struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

// upload writes the body, or each file of a form. After a fault, the files before it stay.
func upload(c *call.Call) error {
	if err := c.Caller.Check(c.Ops.Access(ops.OverwriteFile{})); err != nil { // even for a form with no file
		return err
	}
	if err := decodeBody(c); err != nil {
		return err
	}
	query, metadata, all := c.R.URL.Query(), metadataOf(c.R.Header), []uploaded{}
	write := func(name string, content io.Reader) error {
		switch {
		case name == "":
			return fs.Errorf(syscall.EINVAL, "name the file to write, with the query parameter path or as a form's filename")
		case len(all) == maxUploaded:
			return fs.Errorf(syscall.EINVAL, "one request writes at most %d files, and those are written; send the rest in another", maxUploaded)
		case len(all) > 0 && query.Get("path") != "": // a signature covers only that path
			return fs.Errorf(syscall.EINVAL, "the query parameter path names one file, and the form has more; only the first is written")
		}
		overwrite, err := call.Ask(c, ops.OverwriteFile{OnEntry: onEntry(c, name, query.Get("username")), Metadata: metadata})
		if err == nil {
			name, err = overwrite(content)
		}
		all = append(all, uploaded{Name: path.Base(name), Type: "file", Path: name, Metadata: metadata})
		return err
	}
	var err error
	if kind, _, _ := mime.ParseMediaType(c.R.Header.Get("Content-Type")); kind == "multipart/form-data" {
		err = eachFile(c.R, func(name string, content io.Reader) error { return write(cmp.Or(query.Get("path"), name), content) })
	} else {
		err = write(query.Get("path"), c.R.Body)
	}
	if err != nil {
		return err
	}
	return c.Send(http.StatusOK, all)
}

// decodeBody makes the body plain, and bounds it as such.
func decodeBody(c *call.Call) error {
	if c.R.ContentLength > c.Upload {
		return &http.MaxBytesError{Limit: c.Upload}
	}
	body := c.R.Body
	switch encoding := strings.ToLower(c.R.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		var err error
		if body, err = gzip.NewReader(body); err != nil {
			return fs.Errorf(syscall.EINVAL, "the body is not gzip, as its Content-Encoding says: %w", err)
		}
	default:
		return fs.Errorf(syscall.EINVAL, "the Content-Encoding is %.40q; use gzip or none", encoding)
	}
	c.R.Body = http.MaxBytesReader(c.W, body, c.Upload)
	return nil
}

func metadataOf(header http.Header) map[string]string {
	metadata := map[string]string{}
	for name, values := range header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "x-metadata-"); ok {
			metadata[key] = values[0]
		}
	}
	return metadata
}

func eachFile(r *http.Request, write func(name string, content io.Reader) error) error {
	form, err := r.MultipartReader()
	for err == nil {
		part, next := form.NextRawPart()
		if next == io.EOF { // not errors.Is: a form that is cut short gives an error that wraps it
			return nil
		}
		if err = next; err != nil || part.FormName() != "file" {
			continue
		}
		// The part's FileName would drop the folders. It has parsed this without an error.
		_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := write(unescapeFilename(parameters["filename"]), part); err != nil {
			return err
		}
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return err
	}
	return fs.Errorf(syscall.EINVAL, "the form is malformed: %w", err)
}

// unescapeFilename undoes what HTML's forms do to the three characters that would end a name early.
func unescapeFilename(name string) string {
	return strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r").Replace(name)
}
