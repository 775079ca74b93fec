package ops

import (
	"cmp"
	"context"
	"net"
	"strconv"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/egress"
	"harness/mountd/wire"
)

func networkRows() []Operation {
	return []Operation{
		row(Allow{}, Administering),
		row(Deny{}, Administering),
		row(Netlog{}, Administering),
		row(Ports{}, Administering),
		row(Forward{}, Administering),
		row(Unforward{}, Administering),
		row(Proxy{}, Managing),
	}
}

// Allow adds rules to the network policy: all of them, or none.
type Allow struct {
	On
	wire.Rules
}

func (r Allow) run(c *call) (wire.Done, error) { return c.addRules(r.Rules, egress.Policy.Allowing) }

// Deny is the opposite of Allow. It also cuts the connections that it forbids.
type Deny struct {
	On
	wire.Rules
}

func (r Deny) run(c *call) (wire.Done, error) { return c.addRules(r.Rules, egress.Policy.Denying) }

func (c *call) addRules(body wire.Rules, add func(egress.Policy, egress.Rule) (egress.Policy, error)) (wire.Done, error) {
	if len(body.Rules) == 0 {
		return done(errMissing("rules"))
	}
	return done(c.features.Network.AddRules(c.ctx, c.sandbox, body.Rules, add))
}

// Netlog lists what the guest was allowed and denied, oldest first.
type Netlog struct{ On }

func (Netlog) run(c *call) ([]wire.NetEvent, error) {
	return describeAll(c.features.Network.Log(c.sandbox), func(e egress.Entry) wire.NetEvent { return wire.NetEvent(e) }), nil
}

func describePort(f sandbox.Forward) wire.Port {
	return wire.Port{Host: int(f.Host), Guest: int(f.Guest)}
}

// Ports lists the forwarded ports.
type Ports struct{ On }

func (Ports) run(c *call) ([]wire.Port, error) {
	return describeAll(c.sandbox.Info().Settings.Forwards, describePort), nil
}

// Forward leads a port of the host's loopback to the guest.
type Forward struct {
	On
	wire.Port
}

func (r Forward) run(c *call) (wire.Port, error) {
	host, hostErr := ParsePort(strconv.Itoa(r.Host), 0)
	guest, guestErr := ParsePort(strconv.Itoa(r.Guest), 1)
	if err := cmp.Or(Blame("host_port", hostErr), Blame("guest_port", guestErr)); err != nil {
		return wire.Port{}, err
	}
	made, err := c.features.Network.Forward(c.ctx, c.sandbox, sandbox.Forward{Host: host, Guest: guest})
	return describePort(made), err
}

// Unforward stops listening on a host's port.
type Unforward struct {
	On
	Port uint16 `json:"port"`
}

func (r Unforward) run(c *call) (wire.Done, error) {
	return done(c.features.Network.Unforward(c.ctx, c.sandbox, r.Port))
}

// Proxy gives what connects to a TCP port of the guest.
type Proxy struct {
	On
	Port uint16 `json:"port"`
}

func (r Proxy) run(c *call) (func(context.Context) (net.Conn, error), error) {
	return func(ctx context.Context) (net.Conn, error) { return c.sandbox.Dial(ctx, r.Port) }, c.sandbox.CheckRunnable()
}
