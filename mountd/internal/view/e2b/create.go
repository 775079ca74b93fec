package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/templates"
	"harness/mountd/wire"
)

type newSandbox struct {
	TemplateID string            `json:"templateID"`
	Timeout    *seconds          `json:"timeout"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	size

	AutoPause       bool  `json:"autoPause"`
	AutoPauseMemory *bool `json:"autoPauseMemory"`
	AutoResume      struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`

	Internet *bool      `json:"allow_internet_access"`
	Network  newNetwork `json:"network"`

	Secure bool `json:"secure"` // every sandbox is
	MCP    any  `json:"mcp"`    // the SDK itself starts the template's gateway
}

type size struct {
	CPUCount *int32 `json:"cpuCount"`
	MemoryMB *int32 `json:"memoryMB"`
}

func (z size) addTo(keys wire.Keys) {
	if z.CPUCount != nil {
		keys["cpus"] = []string{fmt.Sprint(*z.CPUCount)}
	}
	if z.MemoryMB != nil {
		keys["memory"] = []string{fmt.Sprintf("%dM", *z.MemoryMB)}
	}
}

func (s *Server) create(c *call.Call) error {
	var body newSandbox
	if err := readOptions(c, &body); err != nil {
		return err
	}
	keys, err := s.keysOf(c, body)
	if err != nil {
		return err
	}
	if request := c.R.Header.Get("Idempotency-Key"); request != "" {
		label := fmt.Sprintf("%s=%.12x", requestLabel, sha256.Sum256([]byte(c.Key.ID+request)))
		release, err := s.requests.Take(c.R.Context(), label)
		if err != nil {
			return err
		}
		defer release()
		made, err := call.Ask(c, ops.Sandboxes{Labels: []string{label}})
		if err != nil {
			return err
		}
		for _, box := range made {
			if box.Parent == "" {
				return c.Send(http.StatusCreated, accessOf(c, box))
			}
		}
		keys.Add("label", label)
	}
	box, err := underFreeName(c, func(name string) (wire.Sandbox, error) {
		return call.Ask(c, ops.Create{Create: wire.Create{Name: name, Keys: keys, Env: body.EnvVars}})
	})
	if err == nil && isNotFalse(body.Network.AllowPublicTraffic) {
		err = publish(c, box)
	}
	if err != nil {
		return err
	}
	return c.Send(http.StatusCreated, accessOf(c, box))
}

func isNotFalse(option *bool) bool { return option == nil || *option }

// keysOf spells all but the variables as keys of create.
func (s *Server) keysOf(c *call.Call, body newSandbox) (wire.Keys, error) {
	template := strings.TrimSpace(body.TemplateID)
	if template == "" {
		return nil, fs.Errorf(syscall.EINVAL, "templateID is missing; give base, or the name of an image")
	}
	keys, err := templates.Resolve(c, template)
	if errors.Is(err, syscall.ENOENT) && template == "mcp-gateway" {
		return nil, call.Lacks("the template mcp-gateway")
	}
	if err != nil {
		return nil, err
	}
	keys.Add("label", templateLabel+"="+template)
	body.addTo(keys)
	ttl, err := body.Timeout.or(usualTimeout)
	keys.Add("ttl", ttl.String())
	return keys, cmp.Or(err, addLifecycle(keys, body), addMetadata(keys, body.Metadata), s.addNetwork(keys, body.Network, body.Internet))
}

func addLifecycle(keys wire.Keys, body newSandbox) error {
	onTimeout := onTimeoutPause
	if !isNotFalse(body.AutoPauseMemory) {
		onTimeout = onTimeoutStop
	}
	if body.AutoPause {
		keys.Add("on_ttl", "pause")
		keys.Add("label", onTimeoutLabel+"="+onTimeout)
	}
	if !body.AutoResume.Enabled {
		return nil
	}
	if body.AutoPause && onTimeout == onTimeoutStop {
		return fs.Errorf(syscall.EINVAL, "autoResume needs the memory, so it can't go with autoPauseMemory false")
	}
	keys.Add("label", autoResumeLabel+"=on")
	return nil
}

// underFreeName makes a sandbox with no name of our choosing. For a key that is
// limited to named sandboxes, it takes the first of those names that is free.
func underFreeName(c *call.Call, create func(name string) (wire.Sandbox, error)) (wire.Sandbox, error) {
	names := c.Key.Sandboxes
	if len(names) == 0 {
		return create("")
	}
	for _, name := range names {
		if _, err := c.Host.Get(name); err == nil {
			continue
		}
		if box, err := create(name); !errors.Is(err, syscall.EEXIST) {
			return box, err
		}
	}
	return wire.Sandbox{}, fs.Errorf(syscall.EDQUOT, "this key is limited to the sandboxes named %.200s, and all of those exist; kill one", strings.Join(names, ", "))
}

// publish opens a new sandbox's ports to whoever knows its ID, or else removes it.
func publish(c *call.Call, box wire.Sandbox) error {
	ctx, on := context.WithoutCancel(c.R.Context()), ops.On{Sandbox: box.ID}
	_, err := ops.Ask(ctx, c.Do(), ops.Set{On: on, Set: wire.Set{Keys: wire.Keys{"label": {publicLabel + "=" + c.Key.Grant(publicAt(box.ID))}}}})
	if err != nil {
		_, _ = ops.Ask(ctx, c.Do(), ops.Remove{On: on}) // its timeout ends it otherwise
	}
	return err
}

func kill(c *call.Call) error {
	if _, err := call.Ask(c, ops.Remove{On: named(c)}); err != nil {
		return err
	}
	return c.Send(http.StatusNoContent, nil)
}
