package tree

import (
	_ "embed" // for the READMEs

	"harness/fs"
)

const readmeName = "README"

// The indented lines of each are run by testdata/e2e/daemon-teaches.sh.
var (
	//go:embed readme/root.txt
	rootReadme string
	//go:embed readme/sandbox.txt
	sandboxReadme string
)

func (t *tree) readme(text string) child {
	return child{readmeName, fixedFile{text: text, perm: 0o444, modified: t.started, caching: fs.Live}}
}
