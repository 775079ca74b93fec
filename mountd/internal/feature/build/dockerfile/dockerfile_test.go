package dockerfile

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func plan(text, target string, args ...string) (Plan, error) {
	options := Options{Target: target, Args: map[string]string{}, Image: func(name string, _ bool) (Config, error) {
		if name == "missing" {
			return Config{}, syscall.ENOENT
		}
		return Config{Env: []string{"PATH=/bin", "HOME=/root"}}, nil
	}}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		options.Args[name] = value
	}
	return Parse([]byte(text), options)
}

// describe leaves out the variables that every image has.
func describe(p Plan) string {
	var lines []string
	for _, stage := range p.Stages {
		lines = append(lines, "from "+stage.Image)
		for _, step := range stage.Steps {
			switch c := step.Copy; {
			case step.Run != nil:
				lines = append(lines, fmt.Sprintf("run %q%s %v %s@%s", step.Run.Args, step.Run.Script, step.Vars[1:], step.Config.User, step.Config.WorkDir))
			case c == nil:
				lines = append(lines, fmt.Sprintf("folder %s@%s", step.Config.User, step.Config.WorkDir))
			case c.From != nil:
				lines = append(lines, fmt.Sprintf("copy %s:%v %s", c.From.Image, c.Sources, c.To))
			default:
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("copy %v%q %s %s %s", c.Sources, c.Inline, c.To, c.Chown, c.Chmod)))
			}
		}
	}
	last := p.Stages[len(p.Stages)-1].Config
	return strings.Join(append(lines, fmt.Sprint("env ", last.Env[2:])), "\n")
}

var plans = []struct{ about, text, target, arg, want string }{
	{about: "an argument reaches steps and not the image", arg: "B=given",
		text: "ARG BASE=a G=global\nFROM $BASE\nRUN x\nARG G B=usual UNSET C=$B-$G\nENV E=$C F=${UNSET:-none}$HOME\nRUN [\"y\", \"$E\"]",
		want: `from a
run ["/bin/sh" "-c" "x"] [] @
run ["y" "$E"] [G=global B=given C=given-global E=given-global F=none] @
env [E=given-global F=none]`},
	{about: "one ENV sees the values from before it",
		text: "FROM --platform=$BUILDPLATFORM a\nARG TARGETARCH\nENV A 1 2\nENV A=3 B=\"$A\" C='$A' D=$TARGETARCH",
		want: "from a\nenv [A=3 B=1 2 C=$A D=amd64]"},
	{about: "folders, users and shells carry on",
		text: "FROM a AS One\nUSER app\nWORKDIR /srv\nWORKDIR ../opt/x\nSHELL [\"bash\", \"-ec\"]\nFROM one\nRUN z\nCOPY --chown=1:2 --chmod=755 --link p q .\nADD r s\nCOPY t /u/",
		want: `from a
folder app@/srv
folder app@/opt/x
from a
run ["bash" "-ec" "z"] [] app@/opt/x
copy [p q][] /opt/x/ 1:2 755
copy [r][] /opt/x/s
copy [t][] /u/
env []`},
	{about: "only the stages that are needed are planned", target: "MID",
		text: "FROM missing\nRUN --mount=type=ssh x\nFROM a AS tools\nFROM b\nFROM c AS mid\nCOPY --from=tools /x /\nCOPY --from=2 /y /\nCOPY --from=d:1 /z /\nFROM missing",
		want: "from a\nfrom b\nfrom d:1\nfrom c\ncopy a:[/x] /\ncopy b:[/y] /\ncopy d:1:[/z] /\nenv []"},
	{about: "heredocs",
		text: "FROM a\nARG V=1\nRUN <<-E\n\tx $V\nE\nRUN cat <<E >f\ny\nE\nRUN <<E\n#!/bin/awk -f\nE\nCOPY <<A <<'B' /d/\n'$V'\nA\n$V\nB\n",
		want: `from a
run ["/bin/sh" "-c" "x $V\n"] [V=1] @
run ["/bin/sh" "-c" "cat <<E >f\ny\nE"] [V=1] @
run []#!/bin/awk -f
 [V=1] @
copy [][{"A" "'1'\n"} {"B" "$V\n"}] /d/
env []`},
	{about: "what only describes an image changes nothing",
		text: "# syntax=docker/dockerfile:1\n# escape=`\nfrom a\nLABEL x=y\nMAINTAINER m\nEXPOSE 80\nVOLUME /v\nSTOPSIGNAL 9\nHEALTHCHECK CMD true\nCMD x\nENTRYPOINT [\"y\"]\nrun a `\n# note\n b",
		want: "from a\nrun [\"/bin/sh\" \"-c\" \"a  b\"] [] @\nenv []"},
}

func TestPlans(t *testing.T) {
	for _, test := range plans {
		for _, text := range []string{test.text, "\ufeff" + strings.ReplaceAll(test.text, "\n", "\r\n")} {
			got, err := plan(text, test.target, strings.Fields(test.arg)...)
			if err != nil {
				t.Errorf("%s: %v", test.about, err)
			} else if describe(got) != test.want {
				t.Errorf("%s: got\n%s\nwant\n%s", test.about, describe(got), test.want)
			}
		}
	}
}

func TestRefusalsNameTheCauseAndTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"FROM a\n\nONBUILD RUN x":                       "line 3, ONBUILD RUN x: ONBUILD is not supported",
		"FROM missing\nRUN --mount=type=cache,dst=/c x": "line 2, RUN --mount=type=cache,dst=/c x: RUN --mount=type=cache,dst=/c is not",
		"FROM a\nRUN --network=host x":                  "RUN --network=host is not",
		"FROM a\nRUN --security=insecure x":             "RUN --security=insecure is not",
		"FROM a\nCOPY --parents x y":                    "COPY --parents is not",
		"FROM a\nCOPY --exclude=z x y":                  "COPY --exclude=z is not",
		"FROM a\nADD --unpack=false x y":                "ADD --unpack=false is not",
		"FROM a\nARG U=https://a.test/x\nADD $U y":      "line 3, ADD $U y: a URL",
		"FROM a\nCOPY --chmod=999 x y":                  "line 2, COPY --chmod=999 x y: --chmod",
		"FROM a\nCOPY --fast x y":                       "line 2: unknown flag: --fast",
		"FROM a\nRUNN x":                                "line 2: unknown instruction: RUNN",
		"FROM a\nRUN <<E\nx":                            "line 2: unterminated heredoc",
		"FROM a\nRUN []":                                "line 2, RUN []: RUN has no command",
		"FROM a AS x\nCOPY --from=x / /":                "line 2, COPY --from=x / /: the stage needs itself",
		"FROM a\nCOPY --from=7 / /":                     "there is no stage 7",
		"FROM a\nENV A=${B:?unset}":                     "B: unset",
		"FROM --platform=linux/arm64 a":                 "line 1, FROM --platform=linux/arm64 a: --platform",
		"FROM $NONE":                                    "the image's name is empty",
		"# syntax=a.test/other\nFROM a":                 "line 1: the syntax",
		"RUN x":                                         "line 1: no build stage",
		"# caf\xe9\nFROM a\nRUN echo \xe9":              "line 3 is not UTF-8",
		"FROM a\nCOPY <<E /f\n\xe9\nE":                  "line 2 is not UTF-8",
		"ARG A":                                         "has no FROM",
		"":                                              "no instructions",
		"F\x00R\x00":                                    "save it as UTF-8",
		"FROM a\nENV A=x\n" + strings.Repeat("ENV A=$A$A\n", 40): "may hold 128 KiB",
	} {
		if _, err := plan(text, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", text, err, want)
		}
	}
	if _, err := plan("FROM a", "other"); !errors.Is(err, syscall.ENOENT) {
		t.Errorf("a missing target gave %v", err)
	}
}

func TestAnArgumentThatNothingTakesIsNoted(t *testing.T) {
	got, err := plan("FROM a\nARG A", "", "A=1", "TYPO=2", "https_proxy=3")
	if err != nil || len(got.Notes) != 1 || !strings.Contains(got.Notes[0], "TYPO") {
		t.Fatal(got.Notes, err)
	}
}

func FuzzParse(f *testing.F) {
	for _, test := range plans {
		f.Add(test.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := plan(text, "")
		if err != nil {
			return
		}
		done := map[*Stage]bool{nil: true}
		for _, stage := range got.Stages {
			for _, step := range stage.Steps {
				if step.Copy != nil && (!done[step.Copy.From] || step.Copy.To[0] != '/') {
					t.Fatalf("line %d cannot be run", step.Line)
				}
			}
			if !done[stage.Base] {
				t.Fatalf("line %d comes before its base", stage.Line)
			}
			done[stage] = true
		}
	})
}
