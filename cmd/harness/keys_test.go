package main

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"testing"

	"harness/mountd"
	"harness/mountd/wire"
)

// keysOf parses the options of create.
func keysOf(t *testing.T, args ...string) (keys wire.Keys, err error) {
	probe := command{name: "probe", flags: createCommand().flags, run: func(c *call) error {
		keys, err = c.keys(session{remote: remote{url: "https://elsewhere"}})
		return nil
	}}
	app := newApp()
	app.Commands = append(app.Commands, probe.build("harness"))
	must(t, app.RunContext(t.Context(), append([]string{"harness", "probe"}, args...)))
	return keys, err
}

func TestEveryKeyHasItsOptionAndItsHelp(t *testing.T) {
	for _, key := range mountd.Keys() {
		value := cmp.Or(map[wire.KeyKind]string{wire.SwitchKey: "true", wire.NumberKey: "1", wire.TimeKey: "1s"}[key.Kind], "a=b")
		if key.Create {
			if keys, err := keysOf(t, "--"+key.Flag+"="+value); err != nil || len(keys) != 1 || len(keys[key.Name]) != 1 {
				t.Errorf("--%s gives %v, %v", key.Flag, keys, err)
			}
		}
		if key.Help == "" || key.Set != strings.Contains(setCommand().about, "\n    "+key.Name+" ") {
			t.Errorf("the help is wrong about %s", key.Name)
		}
	}
}

func TestOptionsAsPeopleGiveThem(t *testing.T) {
	got, err := keysOf(t, "--no-network", "--push=false", "-e", "A=1,2", "--env", "B=", "--image", "", "--system", "", "--deny-tool", "A,B")
	want := wire.Keys{"network": {"off"}, "push": {"off"}, "env": {"A=1,2", "B="}, "system": {""}, "deny-tool": {"A", "B"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, mistake := range []string{"--net=", "--env=A"} {
		if keys, err := keysOf(t, mistake); err == nil {
			t.Errorf("%s gives %v", mistake, keys)
		}
	}
}

// A key's option must not take the place of one that a command has already.
func TestNoOptionHasTwoMeanings(t *testing.T) {
	for _, c := range commands() {
		seen := map[string]bool{}
		for _, flag := range slices.Concat(globalFlags(), c.flags) {
			for _, name := range flag.Names() {
				if seen[name] {
					t.Errorf("%s has %s twice", c.name, name)
				}
				seen[name] = true
			}
		}
	}
}
