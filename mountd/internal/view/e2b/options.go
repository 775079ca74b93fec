package e2b

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"harness/mountd/internal/view/e2b/call"
)

// readOptions decodes a body, and refuses a field that it does not know unless that
// asks for nothing. A later SDK's option may restrict, so it can't be passed over.
func readOptions(c *call.Call, body any) error {
	var text json.RawMessage
	if err := c.Read(&text); err != nil || text == nil {
		return err
	}
	if err := call.Decode(text, body); err != nil {
		return err
	}
	return refuseUnknown(text, reflect.TypeOf(body).Elem(), "")
}

func refuseUnknown(text json.RawMessage, known reflect.Type, path string) error {
	var given map[string]json.RawMessage
	_ = json.Unmarshal(text, &given) // it has been decoded as a struct, so it is an object or null
	fields := reflect.VisibleFields(known)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		at := slices.IndexFunc(fields, func(f reflect.StructField) bool { return strings.EqualFold(f.Tag.Get("json"), name) && !f.Anonymous })
		switch {
		case at < 0 && !asksNothing(given[name]):
			return call.Lacks(describeOption(path + name))
		case at >= 0 && fields[at].Type.Kind() == reflect.Struct:
			if err := refuseUnknown(given[name], fields[at].Type, path+name+"."); err != nil {
				return err
			}
		}
	}
	return nil
}

// asksNothing is not true of false, which is how an option such as exposeLocalhostPorts restricts.
func asksNothing(value json.RawMessage) bool {
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // it has been decoded
	return slices.Contains([]string{`null`, `""`, `[]`, `{}`}, compact.String())
}

func describeOption(name string) string {
	switch strings.TrimPrefix(name, "network.") {
	case "volumeMounts":
		return volumes
	case "pausedRetentionSeconds":
		return retention
	case "iam":
		return "workload identities (iam)"
	case "rules":
		return "network rules that transform requests; harness secret puts a credential in a header"
	case "egressProxy":
		return "an egress proxy for one sandbox; the daemon follows its own HTTPS_PROXY"
	}
	return fmt.Sprintf("the option %.80q", name)
}
