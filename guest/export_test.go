package guest

import "slices"

// Lacking has the client take its init for one without a feature, until restore is called.
func (c *Client) Lacking(feature string) (restore func()) {
	all := c.peer.Features
	c.peer.Features = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name == feature })
	return func() { c.peer.Features = all }
}
