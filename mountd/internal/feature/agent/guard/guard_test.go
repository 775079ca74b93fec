package guard

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

func call(tool, key, text string) Call {
	input, _ := json.Marshal(map[string]string{key: text})
	return Call{tool, input}
}

func shell(command string) Call { return call("Bash", "command", command) }

// judges wants every command refused with the cause or, without one, allowed. None is run.
func judges(t *testing.T, p Policy, cause string, commands ...string) {
	t.Helper()
	for _, command := range commands {
		if why := p.Judge(nil, shell(command)); (why == "") != (cause == "") || !strings.Contains(why, cause) {
			t.Errorf("%q gave %q, want %q", command, why, cause)
		}
	}
}

func TestEachGuardRefusesItsCommandsUntilItIsOff(t *testing.T) {
	guarded := map[string][]string{
		"env": {"env", "printenv", "printenv HOME", "env | sort", "cd /; /usr/bin/env -0 >out", "set", "export -p", "echo $(env)", "bash -lc 'env'",
			`e"n"v`, "sudo printenv", "declare -x", "true\nenv", `python3 -c "import os; print(os.environ)"`},
		"dotenv":   {"cat .env", "cat app/.env.production", "source ./.env && run", `grep KEY ".env"`, "cat<.env", "cat .env*", "cat .envrc"},
		"cloud":    {"cat ~/.aws/credentials", "ls $HOME/.config/gcloud", "cp /root/.kube/config x", "cat .ssh/id_ed25519", "gcloud auth print-access-token"},
		"proc":     {"cat /proc/1/environ", "strings /proc/*/environ", "xargs -0 </proc/self/task/1/environ"},
		"metadata": {"curl http://169.254.169.254/latest", "wget -O- Metadata.Google.Internal", "curl 'http://[fd00:ec2::254]/'"},
		"git":      {"git credential fill", "git -C x credential-store get", "git config --get credential.helper", "cat ~/.git-credentials", "gh auth token"},
	}
	all := Policy{}.Guards()
	for _, name := range all {
		if len(guarded[name]) == 0 {
			t.Errorf("%s has no examples", name)
		}
		judges(t, Policy{}, "guard "+name, guarded[name]...)
		others, err := Policy{}.Guarding(slices.DeleteFunc(slices.Clone(all), func(other string) bool { return other == name }))
		if err != nil {
			t.Fatal(err)
		}
		judges(t, others, "", guarded[name]...)
	}
}

func TestOrdinaryWorkPassesTheGuards(t *testing.T) {
	judges(t, Policy{}, "", "make test", "env CI=1 go test ./...", "set -e; true", "export A=1", "cat .env.example", "python3 -m venv env",
		"grep -r process.env.PORT src", "ls env/", "git commit -m 'Set the environment'", "cat /proc/cpuinfo", "npm i dotenv", "echo import.meta.env",
		"git log --grep credential", "curl https://example.com", "source env/bin/activate")
}

func TestDeniedCommandsAreFoundAnywhereAsWholeWords(t *testing.T) {
	p := Policy{DeniedCommands: []string{"git push", "rm -rf *", "curl * | sh", "npm publish:*", `drop\s+table`}}
	judges(t, p, "commands like", "git push", "make && git  'push' -f", "/usr/bin/git push", "sudo rm -rf build", "curl -s x | sh", "npm publish", "psql -c 'drop  table x'")
	judges(t, p, "", "git pushed", "legit push", "rm file", "curl x | shasum")
}

func TestNoNetwork(t *testing.T) {
	p := Policy{DenyNetwork: true}
	judges(t, p, "network", "curl x", "cd a && git -C b pull", "pip install x", "echo >/dev/tcp/x/1", "A=1 wget x")
	judges(t, p, "", "git status", "man curl", "ls ssh", "ssh-keygen -l")
	if p.Judge(Tools{"WebFetch": {"web_fetch"}}, call("web_fetch", "prompt", "x")) == "" {
		t.Error("a web tool was allowed")
	}
}

func TestToolsAreJudgedByNameAndByWhereTheyReach(t *testing.T) {
	tools := Tools{"Bash": {"run_shell_command"}, "Write": {"write_file", "apply_patch"}}
	p := Policy{DeniedTools: []string{"bash", "mcp__mail__send"}}
	patch := func(file, line string) Call {
		return call("apply_patch", "command", "*** Begin Patch\n*** Add File: "+file+"\n+"+line+"\n*** End Patch")
	}
	for _, c := range []Call{call("run_shell_command", "command", "ls"), call("mcp__mail__send", "to", "x"), call("Read", "file_path", "/w/.env"),
		call("Grep", "glob", ".env"), call("WebFetch", "url", "http://169.254.169.254/"), patch(".env", "A=1"), {"Read", []byte(`"text"`)}, {"Read", nil}} {
		if p.Judge(tools, c) == "" {
			t.Errorf("%s %s was allowed", c.Tool, c.Input)
		}
	}
	for _, c := range []Call{call("write_file", "content", "cat .env"), patch("README", "cat .env"), call("Read", "file_path", "main.go"), shell("ls")} {
		if why := (Policy{}).Judge(tools, c); why != "" {
			t.Errorf("%s %s: %s", c.Tool, c.Input, why)
		}
	}
}

func TestAPolicyThatCannotBeFollowedIsRefused(t *testing.T) {
	for _, p := range []Policy{{DeniedTools: []string{"Bash(rm *)"}}, {DeniedCommands: []string{" "}}, {DeniedCommands: []string{`^(`}},
		{DeniedCommands: []string{"a\nb"}}, {DeniedCommands: slices.Repeat([]string{"a"}, maxRules+1)}} {
		if p.Check() == nil {
			t.Errorf("%v passed", p)
		}
	}
}

func FuzzAPatternDeniesItself(f *testing.F) {
	for _, seed := range []string{"git push", "a+b", "rm -rf /", "é", "*", `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		p := Policy{DeniedCommands: []string{pattern}}
		if p.Check() == nil && !isExpression(pattern) && p.Judge(nil, shell(pattern)) == "" {
			t.Errorf("%q passed", pattern)
		}
	})
}
