package api

import (
	"cmp"
	"fmt"
	"reflect"

	"harness/mountd/internal/ops"
	"harness/mountd/wire"
)

// operatorAccessRoutes are the ways into the guest that operator clients see in a shape of their own.
func operatorAccessRoutes(prefix string) []route {
	all := []route{
		{"GET " + prefix + "/ports", "List the forwarded ports; a token gets an array", asksThen(ops.Ports{}, listPortsForOperator).giving(reflect.TypeFor[operatorPorts]())},
		{"POST " + prefix + "/ssh", "Register an SSH key", translates(ops.Authorize{}, authorizeForOperator)},
		{"DELETE " + prefix + "/ssh", "Revoke an SSH key", translates(ops.Unauthorize{}, unauthorizeForOperator)},
		{"GET " + prefix + "/ssh/user", "Name the sandbox's user", asksAndShows(ops.Sandbox{}, func(s wire.Sandbox) operatorUser { return operatorUser{true, s.User} })},
	}
	return append(all, proxyRoutes(prefix+"/port/{port}")...)
}

// wantsObjects is for the two lists that are objects at Tangle, and arrays here. No
// answer can be both. Tangle's clients log in, as they know of no other token.
func (q *request) wantsObjects() bool { return q.caller.session != nil }

type operatorPorts struct {
	Ports map[int]int `json:"ports"` // the host's, by the guest's
}

func portMap(ports []wire.Port) map[int]int {
	byGuest := map[int]int{}
	for _, port := range ports {
		byGuest[port.Guest] = port.Host
	}
	return byGuest
}

func listPortsForOperator(q *request, ports []wire.Port) error {
	if q.wantsObjects() {
		return q.send(operatorPorts{portMap(ports)})
	}
	return q.send(ports)
}

type operatorUser struct {
	Success  bool   `json:"success"`
	Username string `json:"username"`
}

type operatorAuthorized struct {
	wire.SSHKey
	operatorUser
	Result wire.SSHKey `json:"result"`
	Note   string      `json:"note,omitempty"`
}

func authorizeForOperator(q *request, login wire.SSHLogin) (operatorAuthorized, error) {
	key, err := ask(q, ops.Authorize{On: q.on(), SSHLogin: login, OrDefault: true})
	if err != nil {
		return operatorAuthorized{}, err
	}
	s, err := ask(q, ops.Sandbox{On: q.on()})
	answer := operatorAuthorized{SSHKey: key, operatorUser: operatorUser{true, cmp.Or(key.User, s.User)}, Result: key}
	if key.User != "" && key.User != login.Username {
		answer.Note = fmt.Sprintf("the key logs in as %s, and not as %.40q", key.User, login.Username)
	}
	return answer, err
}

type operatorUnauthorized struct {
	wire.Done
	operatorUser
	Result wire.Done `json:"result"`
}

func unauthorizeForOperator(q *request, login wire.SSHLogin) (operatorUnauthorized, error) {
	done, err := ask(q, ops.Unauthorize{On: q.on(), SSHLogin: login})
	if err != nil {
		return operatorUnauthorized{}, err
	}
	s, err := ask(q, ops.Sandbox{On: q.on()})
	return operatorUnauthorized{done, operatorUser{true, cmp.Or(login.Username, s.User)}, done}, err
}
