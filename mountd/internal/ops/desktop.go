package ops

import (
	"fmt"

	"harness/mountd/internal/feature/desktop"
	"harness/mountd/wire"
)

// Whoever may run a command in the guest could use its desktop anyway.
func desktopRows() []Operation {
	return []Operation{
		row(DescribeDesktop{}, Reading),
		row(Screenshot{}, Reading),
		row(Desktop{}, Writing),
	}
}

// DescribeDesktop returns the lines of the desktop's ctl.
type DescribeDesktop struct{ On }

func (DescribeDesktop) run(c *call) ([]Line, error) {
	return []Line{{"width", fmt.Sprint(desktop.Width)}, {"height", fmt.Sprint(desktop.Height)}}, desktop.Check(c.sandbox)
}

// Screenshot returns the screen as a PNG. It wakes no sandbox.
type Screenshot struct{ On }

func (Screenshot) run(c *call) ([]byte, error) { return desktop.Picture(c.ctx, c.sandbox) }

// Desktop uses the pointer, the keyboard or the browser.
type Desktop struct {
	On
	wire.DesktopAction
}

func (r Desktop) run(c *call) (wire.Done, error) {
	if err := desktop.Check(c.sandbox); err != nil {
		return done(err)
	}
	action, err := desktop.Parse(r.Action, r.Args)
	if err != nil {
		return done(err)
	}
	return done(desktop.Do(c.ctx, c.sandbox, action))
}
