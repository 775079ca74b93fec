package build

import (
	"cmp"
	"context"
	"path"
	"strings"

	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build/dockerfile"
)

// serviceOf returns the service of the image that a stage makes, which may be none.
func (b *build) serviceOf(last *dockerfile.Stage) sandbox.Service {
	service := b.Order.Service
	if b.Recipe == nil {
		if service.Start != "" {
			service.Dir, service.User = dirOf(last.Config), userOf(last.Config)
		}
		return service
	}
	ready, inherited := b.Recipe.Script(last, service.Ready), b.baseOf(last).service
	if service.Start == "" && (inherited.Start != "" || ready == "") {
		inherited.Ready = cmp.Or(ready, inherited.Ready)
		return inherited
	}
	service.Start, service.Ready = b.Recipe.Script(last, cmp.Or(service.Start, "true")), ready
	service.Dir, service.User = last.Config.WorkDir, cmp.Or(service.User, userOf(last.Config))
	return service
}

// targetOf returns where a copy goes. Only the guest knows a user's home.
func (b *build) targetOf(ctx context.Context, c *dockerfile.Copy) (string, error) {
	if c.HomeOf == "" {
		return c.To, nil
	}
	user, err := b.box.User(ctx, c.HomeOf)
	to := path.Join("/", user.Home, c.To)
	if strings.HasSuffix(c.To, "/") && to != "/" {
		to += "/"
	}
	return to, err
}
