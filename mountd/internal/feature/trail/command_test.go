package trail

import (
	"strings"
	"testing"
)

func TestOrdinaryCommandsStayReadable(t *testing.T) {
	for script, want := range map[string]string{
		"make -C src test && rm -rf build/ 2>&1 >/dev/null": "",
		"python3 ./tools/run2.py --verbose | tail -n 20":    "",
		"echo hello; exit 3":                                "echo hello ; exit 3",
		"cd /srv\n\n# note\nls\n":                           "cd /srv ; ls",
		"sh -c 'apt-get install -y git'":                    "sh -c { apt-get install -y git }",
		"git commit -m 'a message'":                         "git commit -m ***",
		"CI=1 curl https://example.com/a?b":                 "CI=*** curl https://example.com/***",
		"cat >notes.txt <<END\nprivate words\nEND":          "cat > notes.txt << …",
	} {
		if want == "" {
			want = strings.Replace(script, ">/", "> /", 1)
		}
		if got := outline([]string{script}, nil); got != want {
			t.Errorf("%q is shown as %q, want %q", script, got, want)
		}
	}
}

func TestCommandsKeepTheirSecrets(t *testing.T) {
	for _, script := range []string{
		"mysql -pswordfish", "mysql -p swordfish", "tool --password swordfish", "tool --password=swordfish", "tool --api-key 'swordfish'",
		"PASS='a swordfish' tool", "export PASS=swordfish", "curl -u me:swordfish host", `curl -H "Authorization: Bearer swordfish" host`,
		"git clone https://me:swordfish@host/x", "git clone https://swordfish@host/x", "curl https://host/hooks/swordfish", "psql postgres://me:a/swordfish@host",
		"echo swordfish | sudo -S true", "echo swordfish >file", "printf swordfish >>file", "(echo swordfish) >file", "tool <<<swordfish", "tool <<E\nswordfish\nE",
		"sshpass -p swordfish ssh host", "redis-cli auth swordfish", "htpasswd -b file me swordfish", "tool swordfish1", "tool sk-swordfish-0aB3", "tool 'open swordfish",
		`bash -lc "tool --token swordfish"`, `python -c 'print("swordfish")'`, "true # swordfish", "tool known-swordfish", "tool " + strings.Repeat("a ", 3000) + "swordfish",
	} {
		for _, command := range [][]string{{script}, {"sh", "-c", script}} {
			if got := outline(command, []string{"known-swordfish"}); strings.Contains(got, "swordfish") {
				t.Errorf("%.80q is shown as %q", command, got)
			}
		}
	}
}

func TestFactsKeepTheirSecrets(t *testing.T) {
	for _, text := range []string{"https://me:swordfish@host/x", "s3://bucket?key=swordfish", "a known-swordfish", "harness_swordfish0ABCDEFGH"} {
		if got := cleanFact(text, []string{"known-swordfish"}); strings.Contains(got, "swordfish") {
			t.Errorf("%q is shown as %q", text, got)
		}
	}
}

func FuzzOutlineIsShort(f *testing.F) {
	f.Add("sh -c \"sh -c 'sh -c \\\"")
	f.Fuzz(func(t *testing.T, script string) {
		if got := outline([]string{script}, nil); len(got) > maxFact+len("…") {
			t.Errorf("%q", got)
		}
	})
}
