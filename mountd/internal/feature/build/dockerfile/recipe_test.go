package dockerfile_test

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"harness/fs"
	"harness/mountd/internal/feature/build/dockerfile"
)

func planItems(items ...dockerfile.Item) (dockerfile.Recipe, *dockerfile.Stage, error) {
	recipe := dockerfile.Recipe{From: "base", Shell: []string{"/bin/sh", "-c"}, Items: items}
	plan, err := recipe.Plan(func(string, bool) (dockerfile.Config, error) {
		return dockerfile.Config{Env: []string{"PATH=/usr/bin:/bin"}}, nil
	})
	if err != nil {
		return recipe, nil, err
	}
	return recipe, plan.Stages[0], nil
}

func TestARecipeWorksAtHomeUntilItHasAFolder(t *testing.T) {
	copyTo := func(to string) dockerfile.Item { return dockerfile.Item{Copy: &dockerfile.Copy{To: to}} }
	_, stage, err := planItems(dockerfile.Item{User: "ann"}, copyTo("a/"), dockerfile.Item{Script: "pwd", As: "root"},
		dockerfile.Item{Set: [][2]string{{"APP", "/srv"}, {"PATH", "${APP}/bin:$PATH$UNSET:$(x)"}}, Fresh: true},
		dockerfile.Item{WorkDir: "$APP"}, copyTo("b"), dockerfile.Item{Script: "pwd"})
	if err != nil {
		t.Fatal(err)
	}
	first, asRoot, folder, second, last := stage.Steps[0], stage.Steps[1], stage.Steps[2], stage.Steps[3], stage.Steps[4]
	for claim, holds := range map[string]bool{
		"the first copy goes to ann's home, as hers": first.Copy.To == "a/" && first.Copy.HomeOf == "ann" && first.Copy.Chown == "ann",
		"one script runs as root, at home":           asRoot.Config.User == "root" && asRoot.Run.AtHome && last.Config.User == "ann",
		"the step after a fresh variable is fresh":   !asRoot.Fresh && folder.Fresh,
		"later steps are in the folder":              second.Copy.To == "/srv/b" && second.Copy.HomeOf == "" && !last.Run.AtHome,
		"steps get the variables":                    slices.Contains(last.Vars, "PATH=/srv/bin:/usr/bin:/bin:$(x)"),
		"the image does not":                         slices.Equal(stage.Config.Env, []string{"PATH=/usr/bin:/bin"}),
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}

func TestARecipesErrorNamesItsItem(t *testing.T) {
	doubling := [][2]string{{"A", "ab"}}
	for range 40 {
		doubling = append(doubling, [2]string{"A", "$A$A"})
	}
	_, _, err := planItems(dockerfile.Item{Number: 7, Text: "ENV A", Set: doubling})
	if number, _ := dockerfile.LineOf(err); number != 7 || fs.Errno(err) != syscall.E2BIG || !strings.HasPrefix(err.Error(), "ENV A: ") {
		t.Errorf("item %d: %v", number, err)
	}
}

func FuzzAServiceGetsAVariableAsItWasSet(f *testing.F) {
	for _, seed := range []string{"", "a b", "it's \"x\"", "`id` $(id) $$ $", "one\ntwo\\", "~ #é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		recipe, stage, err := planItems(dockerfile.Item{Set: [][2]string{{"V", value}}})
		if err != nil || strings.Contains(value, "\x00") || !utf8.ValidString(value) || len(value) > 1000 {
			t.Skip()
		}
		got, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", recipe.Script(stage, `printf V=%s "$V"`)).Output()
		if err != nil || !slices.Contains(vars(t, value), string(got)) {
			t.Errorf("%q became %q: %v", value, got, err)
		}
	})
}

// vars returns what a step finds after V is set.
func vars(t *testing.T, value string) []string {
	_, stage, err := planItems(dockerfile.Item{Set: [][2]string{{"V", value}}}, dockerfile.Item{Script: "true"})
	if err != nil {
		t.Fatal(err)
	}
	return stage.Steps[0].Vars
}
