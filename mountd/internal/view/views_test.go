// Package view_test holds the views to the table of operations.
package view_test

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"harness/mountd/client"
	"harness/mountd/internal/ops"
)

// An exception says why a view lacks some operations, whose names are apart by spaces.
type exception struct{ why, operations string }

func ofTheTreeAlone() exception {
	return exception{"these are how the tree's files do what another operation does for the other views", "CreateLater RemoveLater RenameLater Script Type ExportFile ImportFile"}
}

func forOtherServersClients() exception {
	return exception{"these suit the clients of other servers, and other operations do the same", "MakeWorkspace Workspaces Workspace CommitAndPush Capabilities Agent"}
}

func forE2B() exception {
	return exception{"E2B's API needs more than another operation tells or does", `BuiltImages CommitImage
		StartProcess Processes FollowProcess FeedProcess CloseProcessInput ResizeProcess SignalProcess
		StatFile ListFolder OpenFile OverwriteFile CreateFolder MoveFile RemoveTree WatchFolder`}
}

func TestTheTreeHasEveryOperation(t *testing.T) {
	check(t, namesUsed(t, "harness/mountd/internal/ops", "./tree", "./ctl"), forE2B(), forOtherServersClients(),
		exception{"a file shows it, straight from the core", `Sandboxes Sandbox Console Commits Resolve Branches Branch Jobs Job WaitJob JobOutput
			Sessions Session Conversation CommitFiles`},
		exception{"each sandbox's stats shows its part", "Top"},
		exception{"a ctl shows it", "Settings Ports SSHKeys Remotes"},
		exception{"the verb agent does it, through Set", "SetAgent"},
		exception{"fs/ does it", "ReadFile WriteFile RemoveFile Download Upload"},
		exception{"exec and run do it", "Exec Run"},
		exception{"it needs a connection", "Proxy DialSSH Import Events CheckToolCall"},
		exception{"the tree has no tokens, and lists no catalogs", "Tokens CreateToken RevokeToken Harnesses RemoteSandboxes"})
}

func TestTheAPIHasEveryOperation(t *testing.T) {
	check(t, namesUsed(t, "harness/mountd/internal/ops", "./api"), ofTheTreeAlone(), forE2B())
}

func TestTheClientHasEveryOperation(t *testing.T) {
	methods := map[string]bool{}
	for method := range reflect.TypeFor[*client.Client]().Methods() {
		methods[method.Name] = true
	}
	check(t, methods, ofTheTreeAlone(), forE2B(), exception{"only a guest asks", "CheckToolCall"})
}

func TestTheCLIHasEveryOperation(t *testing.T) {
	check(t, namesUsed(t, "harness/mountd/client", "harness/cmd/harness"), ofTheTreeAlone(), forE2B(), forOtherServersClients(),
		exception{"only a guest asks", "CheckToolCall"},
		exception{"sync prints its own result", "LastSync"},
		exception{"a list shows it", "Resolve Branch Session Ports"},
		exception{"get, settings and doctor show it", "Describe DescribeHost DescribeDesktop"},
		exception{"exec and cp do it", "Exec ReadFile WriteFile RemoveFile"},
		exception{"ssh, forward and agent do what is needed of it", "SSHKeys Unauthorize Proxy MakeSession Events"},
		exception{"it is about the tree's terminal, and harness ctl reaches it", "Resize"})
}

func TestMCPLeavesOutOnlyWhatItMeansTo(t *testing.T) {
	check(t, namesUsed(t, "harness/mountd/client", "harness/cmd/harness/internal/mcp"), ofTheTreeAlone(), forE2B(), forOtherServersClients(),
		exception{"an agent may not reach the host", `Sync LastSync UndoSync Close Share Unshare Build Images TagImage RemoveImage GC Space Check Backup DescribeHost Tokens CreateToken RevokeToken
			Remotes AddRemote RemoveRemote RemoteSandboxes Push Pull Clone Fetch Export Import Download Upload CommitFiles`},
		exception{"an agent may not loosen what holds it in", `Open Describe Trail Settings Set Env Allow Deny Netlog Ports Forward Unforward Proxy
			Secrets SetSecret RemoveSecret SSHKeys Authorize Unauthorize DialSSH`},
		exception{"names are the user's, and decide what tokens reach", "Rename"},
		exception{"an agent may not lose history", "Drop Prune DeleteBranch Purge"},
		exception{"what was removed is the user's to look through", "Removed Restore Reflog Undrop"},
		exception{"an agent may not steer another", `Harnesses SetAgent Sessions Session MakeSession SetSession RemoveSession Conversation Events
			Prompt Answer CancelTurn CheckToolCall`},
		exception{"the user decides what runs", "Pause Resume Stop Start"},
		exception{"run and the other tools do enough, and each tool costs context", `Exec Jobs JobOutput
			RemoveFile Resolve Branch Console Resize DescribeDesktop Stats`})
}

// check wants each operation to be either in a view or excepted from it.
func check(t *testing.T, has map[string]bool, exceptions ...exception) {
	t.Helper()
	excepted := map[string]string{}
	for _, e := range exceptions {
		for name := range strings.FieldsSeq(e.operations) {
			excepted[name] = e.why
		}
	}
	for _, operation := range ops.Operations() {
		switch why := excepted[operation.Name]; {
		case why == "" && !has[operation.Name]:
			t.Errorf("%s is missing; add it to the view, or say here why not", operation.Name)
		case why != "" && has[operation.Name]:
			t.Errorf("%s is there, though it is left out because %s", operation.Name, why)
		}
		delete(excepted, operation.Name)
	}
	for name := range excepted {
		t.Errorf("%s is no operation", name)
	}
}

type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
	DepOnly                 bool
}

// namesUsed returns what some packages use of another: the types of its
// requests, and the methods of its Client.
func namesUsed(t *testing.T, of string, by ...string) map[string]bool {
	t.Helper()
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles,DepOnly"}, by...)...)
	list.Stderr = t.Output()
	out, err := list.Output()
	must(t, err)
	files, exports, names := token.NewFileSet(), map[string]string{}, map[string]bool{}
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listedPackage
		must(t, decoder.Decode(&p))
		exports[p.ImportPath] = p.Export
		if p.DepOnly {
			continue
		}
		info := types.Info{Uses: map[*ast.Ident]types.Object{}}
		_, err := config.Check(p.ImportPath, files, parse(t, files, p), &info)
		must(t, err)
		for _, object := range info.Uses {
			if object.Pkg() != nil && object.Pkg().Path() == of && namesAnOperation(object) {
				names[object.Name()] = true
			}
		}
	}
	return names
}

func namesAnOperation(object types.Object) bool {
	if method, ok := object.(*types.Func); ok {
		receiver := method.Signature().Recv()
		return receiver != nil && strings.HasSuffix(receiver.Type().String(), "/client.Client")
	}
	_, isType := object.(*types.TypeName)
	return isType && object.Pkg().Name() == "ops"
}

func parse(t *testing.T, files *token.FileSet, p listedPackage) (parsed []*ast.File) {
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		must(t, err)
		parsed = append(parsed, file)
	}
	return parsed
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
