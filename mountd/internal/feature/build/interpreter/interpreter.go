// Package interpreter holds the server that runs in the built-in template of the
// SDK e2b-code-interpreter. The server is Python, on the image's Jupyter.
package interpreter

import (
	"archive/tar"
	"bytes"
	"embed"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"time"

	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/dockerfile"
)

const module = "harness_interpreter"

//go:embed harness_interpreter/*.py
var files embed.FS

// Context returns the server's files, as a tar.
func Context() ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	err := errors.Join(archive.AddFS(files), archive.Close())
	return packed.Bytes(), err
}

// An image's ldconfig runs outside its tree, where it takes the links of Debian's
// alternatives for stale and removes them. The import has Matplotlib list the fonts.
const prepareLibraries = `set -e
for library in libblas.so.3 liblapack.so.3 libopenblas.so.0; do
	update-alternatives --quiet --auto $library-x86_64-linux-gnu
done
ldconfig
python3 -c 'import matplotlib.font_manager'`

// Recipe adds the server to the image of the same name in the cache.
func Recipe() *dockerfile.Recipe {
	return &dockerfile.Recipe{From: image.Interpreter, Shell: []string{"/bin/sh", "-c"}, Items: []dockerfile.Item{
		{Text: "RUN prepare the libraries", Script: prepareLibraries},
		{Text: "COPY the server", Copy: &dockerfile.Copy{Sources: []string{module}, To: "/usr/lib/python3/dist-packages/" + module}},
		{User: "user"},
	}}
}

// Service runs cells as root, as E2B does: they often install packages.
func Service() sandbox.Service {
	return sandbox.Service{
		Start: "exec /usr/bin/python3 -P -m " + module, User: "root",
		Ready: "curl --fail --silent --noproxy '*' http://127.0.0.1:49999/health", Patience: 10 * time.Minute,
	}
}

// Serves reports whether a sandbox's start command is this server.
func Serves(service sandbox.Service) bool { return strings.Contains(service.Start, module) }

// TellEnv puts a sandbox's variables in a request to its server, which has
// others if it woke from a snapshot, or started before they were set.
func TellEnv(header http.Header, pairs []string) {
	header.Set("Harness-Env", base64.StdEncoding.EncodeToString([]byte(strings.Join(pairs, "\x00"))))
}
