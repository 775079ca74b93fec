package e2b

import (
	"net/http"
	"time"

	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/internal/view/e2b/templates"
	"harness/mountd/wire"
)

// An identity is in every description of a sandbox.
type identity struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
}

func identityOf(box wire.Sandbox) identity {
	return identity{SandboxID: box.ID, TemplateID: templateOf(box), Alias: templateOf(box), ClientID: "harness", EnvdVersion: templates.EnvdVersion}
}

// An access is how an SDK reaches a sandbox's guest.
type access struct {
	identity
	Domain       string `json:"domain"`
	AccessToken  string `json:"envdAccessToken"`
	TrafficToken string `json:"trafficAccessToken"` // even with public ports, as the code interpreter's is never public
}

func accessOf(c *call.Call, box wire.Sandbox) access {
	return access{identity: identityOf(box), Domain: domainOf(c.R), AccessToken: c.Key.Grant(accessTo(box.ID)), TrafficToken: c.Key.Grant(trafficTo(box.ID))}
}

// A listing is a sandbox as a list shows it.
type listing struct {
	identity
	State      string            `json:"state"`
	StartedAt  time.Time         `json:"startedAt"`
	EndAt      time.Time         `json:"endAt"`
	CPUCount   int               `json:"cpuCount"`
	MemoryMB   int64             `json:"memoryMB"`
	DiskSizeMB int64             `json:"diskSizeMB"`
	Metadata   map[string]string `json:"metadata"`

	// These are always null, and newer SDKs insist on them.
	Retention *seconds   `json:"pausedRetentionSeconds"`
	ExpiresAt *time.Time `json:"expiresAt"`
}

// startOf is as exact as every SDK's times, so that one can be given back as a filter.
func startOf(box wire.Sandbox) time.Time { return box.CreatedAt.Truncate(time.Millisecond) }

func listingOf(box wire.Sandbox) listing {
	end := box.ExpiresAt
	switch {
	case isPaused(box):
		end = box.LastUsedAt
	case end.IsZero():
		end = box.CreatedAt.AddDate(100, 0, 0) // the SDKs need a time
	}
	return listing{identity: identityOf(box), State: stateOf(box), StartedAt: startOf(box), EndAt: end.Truncate(time.Millisecond),
		CPUCount: box.CPUs, MemoryMB: box.Memory >> 20, DiskSizeMB: box.Disk >> 20, Metadata: metadataOf(box)}
}

type detail struct {
	listing
	Domain      string       `json:"domain"`
	AccessToken string       `json:"envdAccessToken"`
	Internet    *bool        `json:"allowInternetAccess"`
	Network     shownNetwork `json:"network"`
	Lifecycle   lifecycle    `json:"lifecycle"`
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

func (s *Server) describe(c *call.Call) error {
	box, err := call.Ask(c, ops.Sandbox{On: named(c)})
	if err != nil {
		return err
	}
	described := detail{listing: listingOf(box), Domain: domainOf(c.R), AccessToken: c.Key.Grant(accessTo(box.ID)),
		Lifecycle: lifecycle{OnTimeout: "kill", AutoResume: has(box, autoResumeLabel)}}
	if has(box, onTimeoutLabel) || !has(box, templateLabel) && box.OnTTL == "pause" {
		described.Lifecycle.OnTimeout = "pause"
	}
	if described.Network, described.Internet, err = s.networkOf(c, box); err != nil {
		return err
	}
	return c.Send(http.StatusOK, described)
}
