package api

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// Operator clients give all of a sandbox's secrets at once, with no hosts. One whose hosts
// are not known here is refused: as a variable it would be in the guest's memory, and so in commits.
func operatorSecretRoutes(prefix string) []route {
	return []route{
		{"GET " + prefix + "/secrets", "List what was injected; a token gets the array of secrets",
			asksThen(ops.Secrets{}, listInjected).giving(reflect.TypeFor[injected]()).uncached()},
		{"POST " + prefix + "/secrets", "Replace what was injected", translates(ops.SetSecret{}, inject)},
		{"DELETE " + prefix + "/secrets", "Remove what was injected", handles(ops.RemoveSecret{}, wipeInjected).giving(reflect.TypeFor[injectionStatus]())},
	}
}

// injectedNames is the variable that lists them, so that the next call can take them away.
const injectedNames = "HARNESS_INJECTED"

const maxInjected = 256

type injection struct {
	Env map[string]injectedValue `json:"env_json"`
}

// An injectedValue is a string, or else the text of any other JSON.
type injectedValue string

func (v *injectedValue) UnmarshalJSON(text []byte) error {
	*v = injectedValue(text)
	if text[0] == '"' {
		return json.Unmarshal(text, (*string)(v))
	}
	return nil
}

type injected struct {
	SandboxID   string            `json:"sandbox_id"`
	Env         map[string]string `json:"env_json"` // a secret has its placeholder
	Credentials bool              `json:"credentials_available"`
}

type injectionStatus struct {
	Status      string `json:"status"`
	SandboxID   string `json:"sandbox_id"`
	Credentials bool   `json:"credentials_available"`
}

// An environment is what a sandbox's commands are given.
type environment struct {
	variables map[string]string
	secrets   []wire.Secret
	harnesses []wire.HarnessInfo
}

func (q *request) environment(on ops.On) (e environment, err error) {
	if e.secrets, err = ask(q, ops.Secrets{On: on}); err != nil {
		return e, err
	}
	if e.harnesses, err = ask(q, ops.Harnesses{}); err != nil {
		return e, err
	}
	settings, err := ask(q, ops.Settings{On: on})
	e.variables = map[string]string{}
	for _, pair := range settings.Env {
		name, value, _ := strings.Cut(pair, "=")
		e.variables[name] = value
	}
	return e, err
}

func (e environment) injected() []string { return strings.Fields(e.variables[injectedNames]) }

func (e environment) secret(name string) (wire.Secret, bool) {
	at := slices.IndexFunc(e.secrets, func(s wire.Secret) bool { return s.Name == name })
	if at < 0 {
		return wire.Secret{}, false
	}
	return e.secrets[at], true
}

func hasAPIKey(secrets []wire.Secret, harnesses []wire.HarnessInfo) bool {
	return slices.ContainsFunc(secrets, func(s wire.Secret) bool {
		return s.HasValue && slices.ContainsFunc(harnesses, func(h wire.HarnessInfo) bool { return h.Secret == s.Name })
	})
}

func listInjected(q *request, secrets []wire.Secret) error {
	if !q.wantsObjects() {
		return q.send(secrets)
	}
	e, err := q.environment(q.on())
	if err != nil {
		return err
	}
	shown := map[string]string{}
	for _, name := range e.injected() {
		if secret, isSecret := e.secret(name); isSecret {
			shown[name] = secret.Placeholder
		} else if value, isSet := e.variables[name]; isSet {
			shown[name] = value
		}
	}
	return q.send(injected{q.sandbox.ID(), shown, hasAPIKey(e.secrets, e.harnesses)})
}

func inject(q *request, body injection) (injectionStatus, error) {
	if len(body.Env) == 0 || len(body.Env) > maxInjected {
		return injectionStatus{}, fs.Errorf(syscall.EINVAL, "env_json must have from 1 to %d keys", maxInjected)
	}
	return q.replaceInjected(body.Env, "secrets_configured")
}

func wipeInjected(q *request) error {
	status, err := q.replaceInjected(nil, "secrets_wiped")
	if err != nil {
		return err
	}
	return q.send(status)
}

// replaceInjected lists a name before it sets it, and until it has removed it.
// So a wipe finds all that a call which failed has left.
func (q *request) replaceInjected(values map[string]injectedValue, status string) (injectionStatus, error) {
	e, err := q.environment(q.on())
	if err != nil {
		return injectionStatus{}, err
	}
	names := slices.Sorted(maps.Keys(values))
	stale := slices.DeleteFunc(e.injected(), func(name string) bool { return slices.Contains(names, name) })
	variables, secrets, err := e.split(values)
	if err != nil {
		return injectionStatus{}, err
	}
	listing := func(names []string) string { return injectedNames + "=" + strings.Join(names, " ") }
	steps := []ops.Typed[wire.Done]{ops.Env{On: q.on(), Env: wire.Env{Set: append(variables, listing(slices.Concat(names, stale)))}}}
	for name, secret := range secrets {
		steps = append(steps, ops.SetSecret{On: q.on(), Name: name, SetSecret: secret})
	}
	for _, name := range stale {
		if _, isSecret := e.secret(name); isSecret {
			steps = append(steps, ops.RemoveSecret{On: q.on(), Name: name})
		}
	}
	last := wire.Env{Unset: append(stale, injectedNames)}
	if len(names) > 0 {
		last.Set = []string{listing(names)}
	}
	for _, step := range append(steps, ops.Env{On: q.on(), Env: last}) {
		// A secret that all sandboxes share is not this one's to remove.
		if _, err := ask(q, step); err != nil && (!isRemoval(step) || !errors.Is(err, syscall.ENOENT)) {
			return injectionStatus{}, ops.Blame("env_json", err)
		}
	}
	now, err := ask(q, ops.Secrets{On: q.on()})
	return injectionStatus{status, q.sandbox.ID(), hasAPIKey(now, e.harnesses)}, err
}

func isRemoval(step ops.Request) bool {
	_, removes := step.(ops.RemoveSecret)
	return removes
}

// split tells secrets from the addresses of models, which are variables. A key's hosts never
// come from the sandbox's own variables, as a token that may set no secret may set those.
func (e environment) split(values map[string]injectedValue) (variables []string, secrets map[string]wire.SetSecret, err error) {
	given := map[string]string{}
	for name, value := range values {
		given[name] = string(value)
	}
	secrets = map[string]wire.SetSecret{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		old, isSecret := e.secret(name)
		harness := slices.IndexFunc(e.harnesses, func(h wire.HarnessInfo) bool { return h.Secret == name })
		switch value := given[name]; {
		case !sandbox.IsVariable(name):
			return nil, nil, fs.Errorf(syscall.EINVAL, "env_json: a name has letters, digits and '_', as in API_TOKEN")
		case isSecret && value == old.Placeholder: // the client sends back what it was shown
		case harness >= 0 && (len(old.Hosts) == 0 || slices.Contains(e.injected(), name)):
			secrets[name] = wire.SetSecret{Hosts: e.harnesses[harness].Hosts(given), Value: &value}
		case isSecret:
			secrets[name] = wire.SetSecret{Value: &value}
		case slices.ContainsFunc(e.harnesses, func(h wire.HarnessInfo) bool { return h.URLVariable == name }):
			variables = append(variables, name+"="+value)
		default:
			return nil, nil, fs.Errorf(syscall.ENOTSUP, "env_json: no hosts are known for %.80s, and a guest never holds a secret; "+
				"name them first with PUT /secrets/%.80[1]s, or if it is no secret, set it with POST /sandboxes/{id}/env", name)
		}
	}
	return variables, secrets, nil
}
