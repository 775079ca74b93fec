package api

import (
	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

type operatorSandboxes struct {
	Sandboxes []operatorSandbox `json:"sandboxes"`
}

type operatorSandbox struct {
	wire.OperatorSandbox
	SidecarURL     string      `json:"sidecar_url"` // empty: there is no sidecar
	SSHPort        *int        `json:"ssh_port"`    // null: SSH comes through the API
	ExtraPorts     map[int]int `json:"extra_ports,omitempty"`
	IdleSeconds    int64       `json:"idle_timeout_seconds"`
	MaxLifeSeconds int64       `json:"max_lifetime_seconds"`
	Credentials    bool        `json:"credentials_available"`
	Failing        bool        `json:"circuit_breaker_active"`
	Probing        bool        `json:"circuit_breaker_probing"` // false: nothing probes a sandbox
}

func describeToOperator(s wire.Sandbox) wire.OperatorSandbox {
	return wire.OperatorSandbox{ID: s.ID, Name: s.Name, State: s.State, Image: s.Image,
		CPUCores: s.CPUs, MemoryMB: s.Memory >> 20, DiskGB: (s.Disk + 1<<30 - 1) >> 30,
		CreatedAt: s.CreatedAt.Unix(), LastActivityAt: s.LastUsedAt.Unix()}
}

func listForOperator(q *request, all []wire.Sandbox) error {
	harnesses, err := ask(q, ops.Harnesses{})
	if err != nil {
		return err
	}
	described := make([]operatorSandbox, len(all))
	for i, s := range all {
		d := operatorSandbox{OperatorSandbox: describeToOperator(s), IdleSeconds: s.IdleMS / 1000, Failing: s.Status == "error"}
		if s.OnTTL != "pause" {
			d.MaxLifeSeconds = s.TTLMS / 1000
		}
		if q.caller.Check(ops.Administering) == nil {
			// One that is not made yet, or is removed by now, has neither.
			on := ops.On{Sandbox: s.ID}
			secrets, _ := ask(q, ops.Secrets{On: on})
			ports, _ := ask(q, ops.Ports{On: on})
			d.Credentials, d.ExtraPorts = hasAPIKey(secrets, harnesses), portMap(ports)
		}
		described[i] = d
	}
	return q.send(operatorSandboxes{described})
}

type provisions struct {
	Provisions []provision `json:"provisions"`
}

type provision struct {
	wire.OperatorSandbox
	CallID    int    `json:"call_id"` // 0: no call on a chain made it
	SandboxID string `json:"sandbox_id"`
	Phase     string `json:"phase"`
	Message   string `json:"message,omitempty"`
	StartedAt int64  `json:"started_at"`
	UpdatedAt int64  `json:"updated_at"`
	Progress  int    `json:"progress_pct"` // 0: it is not measured
}

func listProvisions(q *request) error {
	unmade, err := ask(q, ops.Sandboxes{Unmade: true})
	if err != nil {
		return err
	}
	all := make([]provision, len(unmade))
	for i, s := range unmade {
		all[i] = provision{OperatorSandbox: describeToOperator(s), SandboxID: s.ID, Phase: "container_create",
			Message: s.Error, StartedAt: s.CreatedAt.Unix(), UpdatedAt: s.CreatedAt.Unix()}
		if s.Status == "error" {
			all[i].Phase = "failed"
		}
	}
	return q.send(provisions{all})
}
