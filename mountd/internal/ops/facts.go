package ops

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/wire"
)

// The audit trail keeps a text only if its field's JSON name, or its key, is
// listed here. So a new field that holds a secret is safe, unless it takes one of these names.
const (
	recordedFields = `name id ref target snapshot_id if_head branch job session conversation_id signal path paths file dir folder
		remote source destination url repo_url format image backend net capabilities workspace persist harness model
		rules host guest sandboxes behavior request_id action fingerprint before as also user prefix keep good bad`
	recordedKeys = `image backend cpus memory disk capabilities net autocommit idle ttl on_ttl timeout guest_api workspace include persist
		git branch base depth push harness model approval network max_turns user`
)

func isListed(list, name string) bool { return slices.Contains(strings.Fields(list), name) }

// factsOf says what was asked for and what came of it.
func factsOf(request Request, result any, err error) sandbox.Facts {
	facts := sandbox.Facts{}
	// A malformed request may have a secret in the wrong field.
	if fs.Errno(err) != syscall.EINVAL {
		addFields(facts, reflect.ValueOf(request), false)
	}
	if env, ok := request.(Env); ok && err == nil {
		facts["set"], facts["unset"] = namesOf(env.Set), namesOf(env.Unset)
	}
	// A value that was typed among the hosts can't be told from one.
	if secret, ok := request.(SetSecret); ok && len(secret.Hosts) > 0 {
		facts["hosts"] = strconv.Itoa(len(secret.Hosts))
	}
	if closed, ok := result.(wire.Closed); ok && closed.Synced != nil {
		result = *closed.Synced
	}
	switch result := result.(type) {
	case wire.Synced:
		if err == nil || result.Folder != "" {
			addSynced(facts, result)
		}
	case wire.Changed:
		facts["saved"] = result.Saved
	case wire.Snapshot:
		facts["commit"] = result.ID
	case wire.Sandbox:
		facts["head"] = result.Head
	case Turn:
		if facts["session"] = result.Session; result.Turn != nil {
			facts["job"] = result.ID
		}
	case wire.Done, wire.Closed, wire.AgentSession, wire.AgentSettings, wire.Job:
	default:
		if value := reflect.ValueOf(result); value.Kind() == reflect.Struct && value.Type().PkgPath() == reflect.TypeFor[wire.Done]().PkgPath() {
			addFields(facts, value, true)
		}
	}
	return facts
}

func addSynced(facts sandbox.Facts, synced wire.Synced) {
	conflicts := 0
	for _, file := range synced.Files {
		if file.Status == "C" {
			conflicts++
		}
	}
	facts["folder"] = synced.Folder
	for name, count := range map[string]int{"to_host": len(synced.Files) - conflicts, "to_guest": len(synced.ToGuest), "conflicts": conflicts,
		"held": len(synced.Held), "fetched": len(synced.Fetched)} {
		facts[name] = strconv.Itoa(count)
	}
}

// addFields adds a struct's switches and numbers, and its listed texts. Of a result's lists it adds the length.
func addFields(facts sandbox.Facts, fields reflect.Value, isResult bool) {
	for field, value := range fields.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if !field.IsExported() || value.IsZero() || name == "-" || name == "strict" {
			continue
		}
		switch given := value.Interface().(type) {
		case wire.Keys:
			addKeys(facts, given)
			continue
		case []string:
			if isListed(recordedFields, name) {
				facts[name] = strings.Join(given, ",")
				continue
			}
		}
		switch value = reflect.Indirect(value); {
		case value.Kind() == reflect.Struct:
			addFields(facts, value, isResult)
		case name == "":
		case value.Kind() == reflect.String && isListed(recordedFields, name):
			facts[name] = value.String()
		case value.Kind() == reflect.Bool:
			facts[name] = strconv.FormatBool(value.Bool())
		case value.CanInt() || value.CanUint():
			facts[name] = fmt.Sprintf("%d", value.Interface())
		case value.Kind() == reflect.Slice && isResult:
			facts[name] = strconv.Itoa(value.Len())
		}
	}
}

func addKeys(facts sandbox.Facts, keys wire.Keys) {
	var others []string
	for name, values := range keys {
		if isListed(recordedKeys, name) {
			facts[name] = strings.Join(values, ",")
		} else {
			others = append(others, name)
		}
	}
	slices.Sort(others)
	facts["keys"] = namesOf(others)
}

// namesOf takes each KEY or KEY=VALUE.
func namesOf(pairs []string) string {
	return strings.Join(describeAll(pairs, func(pair string) string {
		name, _, _ := strings.Cut(pair, "=")
		return name
	}), ",")
}
