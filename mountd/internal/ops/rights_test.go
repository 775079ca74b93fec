package ops

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"harness/mountd/internal/core/coretest"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/internal/token"
	"harness/mountd/wire"
)

// A trial is a Service with the sandboxes mine and hidden, and limited callers who see mine.
type trial struct {
	*Service
	t                    *testing.T
	mine, hidden         *sandbox.Sandbox
	reader, named, guest Caller
}

func startTrial(t *testing.T) trial {
	var features *feature.Set
	t.Cleanup(func() {
		if err := features.Close(); err != nil {
			t.Error(err)
		}
	})
	env := coretest.New(t, coretest.Options{Extensions: func(host *sandbox.Host) []sandbox.Extension {
		var err error
		if features, err = feature.Open(host, feature.Config{Net: egress.Policy{Mode: egress.None}}); err != nil {
			t.Fatal(err)
		}
		return features.Extensions()
	}})
	mine := env.Create("mine")
	return trial{Service: New(Config{Host: env.Host, Features: features}), t: t, mine: mine, hidden: env.Create("hidden"),
		reader: Holder("r", token.Rights{ReadOnly: true}), named: Holder("n", token.Rights{Sandboxes: []string{"mine", "new"}}), guest: Guest(mine.ID())}
}

func (s trial) gives(want error, caller Caller, request Request) {
	s.t.Helper()
	if _, err := s.Do(s.t.Context(), caller, request); !errors.Is(err, want) {
		s.t.Errorf("%T from %+v gave %v, want %v", request, caller, err, want)
	}
}

// about returns a request of a kind, with nothing in it but its sandbox.
func about(kind Request, on On) Request {
	request := reflect.New(reflect.TypeOf(kind)).Elem()
	request.FieldByName("On").Set(reflect.ValueOf(on))
	return request.Interface().(Request)
}

type newVerb struct{ On }

func (newVerb) run(*call) (wire.Done, error) { return done(nil) }

func TestANewVerbIsRefusedUntilItIsAllowed(t *testing.T) {
	s, request := startTrial(t), newVerb{On{Sandbox: "mine"}}
	s.gives(syscall.ENOSYS, Owner(), request)

	var unsaid Access
	s.operations[reflect.TypeOf(request)] = row(newVerb{}, unsaid)
	s.gives(nil, Owner(), request)
	for _, caller := range []Caller{s.reader, s.named, s.guest} {
		s.gives(syscall.EPERM, caller, request)
	}

	s.operations[reflect.TypeOf(request)] = row(newVerb{}, Managing)
	s.gives(nil, s.named, request)
	s.gives(syscall.EPERM, s.reader, request)
	s.gives(syscall.EPERM, s.guest, request)

	// A guest needs a rule besides, unless its owner has given it the whole API.
	s.operations[reflect.TypeOf(request)] = row(newVerb{}, Reading)
	s.gives(syscall.EPERM, s.guest, request)
	s.gives(nil, Owner(), Set{On: request.On, Set: wire.Set{Keys: wire.Keys{"guest_api": {"full"}}}})
	s.gives(nil, s.guest, request)
}

func TestEveryOperationThatAGuestReachesHasOneRule(t *testing.T) {
	listed := map[reflect.Type]int{}
	for _, requests := range guestRules() {
		for _, request := range requests {
			listed[reflect.TypeOf(request)]++
		}
	}
	for _, operation := range Operations() {
		reached, rules := Guest("id").Check(operation.Access) == nil, listed[reflect.TypeOf(operation.Request)]
		if reached && rules != 1 {
			t.Errorf("%s has %d rules; decide what it reveals or destroys, and list it once in guestRules", operation.Name, rules)
		} else if !reached && rules != 0 {
			t.Errorf("%s is in guestRules, but its access lets no guest in", operation.Name)
		}
	}
}

func TestANewKeyIsRefusedAndHiddenUntilItIsAllowed(t *testing.T) {
	s, on, applied := startTrial(t), On{Sandbox: "mine"}, 0
	s.keys = append(s.keys, key{name: "novel", use: atCreate | bySet, show: always(func(*shown) string { return "private" }),
		apply: func(*draft, string) error { applied++; return nil }})
	shows := func(caller Caller) bool {
		lines, err := Ask(t.Context(), s.As(caller), Describe{on})
		if err != nil {
			t.Fatal(err)
		}
		return slices.Contains(lines, Line{"novel", "private"})
	}
	keys := wire.Keys{"novel": {"x"}, "autocommit": {"on"}}
	set, create := Set{On: on, Set: wire.Set{Keys: keys}}, Create{Create: wire.Create{Name: "new", Keys: keys}}
	for _, caller := range []Caller{s.reader, s.named, s.guest} {
		s.gives(syscall.EPERM, caller, set)
		s.gives(syscall.EPERM, caller, create)
		if shows(caller) {
			t.Errorf("%+v reads it", caller)
		}
	}
	if applied > 0 || s.mine.Info().Settings.Autocommit || len(s.host.List()) != 2 {
		t.Fatal("a request that was refused took effect")
	}

	s.keys[len(s.keys)-1].open = bySet
	s.gives(nil, s.named, set)
	s.gives(syscall.EPERM, s.named, create)
	if applied != 1 || !s.mine.Info().Settings.Autocommit || !shows(Owner()) || shows(s.named) {
		t.Errorf("it was applied %d times; the owner reads it: %v; the token reads it: %v", applied, shows(Owner()), shows(s.named))
	}
}

func TestNoOperationTellsAHiddenSandboxFromAnAbsentOne(t *testing.T) {
	s := startTrial(t)
	for _, operation := range Operations() {
		s.gives(syscall.EACCES, Caller{}, operation.Request)
		if _, isOnSandbox := operation.Request.subject(); !isOnSandbox {
			continue
		}
		for _, caller := range []Caller{s.named, s.guest} {
			refusal := func(on On) string {
				_, err := s.Do(t.Context(), caller, about(operation.Request, on))
				if !errors.Is(err, syscall.EPERM) && !errors.Is(err, syscall.ENOENT) {
					t.Fatalf("%s on %s from %+v gave %v", operation.Name, on.Sandbox, caller, err)
				}
				return strings.ReplaceAll(err.Error(), on.Sandbox, "NAME")
			}
			want := refusal(On{Sandbox: "absent"})
			for _, on := range []On{{Sandbox: "hidden"}, {Sandbox: s.hidden.ID()}, At(s.hidden)} {
				if got := refusal(on); got != want {
					t.Errorf("%s says %q of a hidden sandbox, and %q of an absent one", operation.Name, got, want)
				}
			}
		}
	}
}
