package templates

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

// A template is the built images whose names differ only in their tags.
type template struct {
	name    string
	builtIn bool
	byTag   map[string]sandbox.Built
}

// allTemplates returns those that are built, by name.
func allTemplates(c *call.Call) (map[string]template, error) {
	images, err := call.Ask(c, ops.BuiltImages{})
	all := map[string]template{}
	for _, built := range images {
		name, tag := templateOf(built.Name)
		if built.BuiltIn != "" || name == baseTemplate {
			continue
		}
		if all[name].byTag == nil {
			all[name] = template{name: name, byTag: map[string]sandbox.Built{}}
		}
		all[name].byTag[tag] = built
	}
	return all, err
}

// findTemplate keeps only the tag that a reference names, if it names one.
func findTemplate(c *call.Call, reference string) (template, error) {
	name, only := split(reference)
	all, err := allTemplates(c)
	if err != nil {
		return template{}, err
	}
	found := all[name]
	if name == baseTemplate || found.byTag == nil && slices.Contains(image.BuiltIn(), name) {
		found = template{name: name, builtIn: true, byTag: map[string]sandbox.Built{defaultTag: {Name: name, Shape: sandbox.DefaultShape(), Made: time.Unix(0, 0)}}}
	}
	maps.DeleteFunc(found.byTag, func(tag string, _ sandbox.Built) bool { return only != "" && tag != only })
	if len(found.byTag) == 0 {
		return found, errNoTemplate(reference)
	}
	return found, nil
}

// A finished is a build whose image is still there.
type finished struct {
	BuildID    string    `json:"buildID"`
	Status     string    `json:"status"`
	CreatedAt  time.Time `json:"createdAt"`
	UpdatedAt  time.Time `json:"updatedAt"`
	FinishedAt time.Time `json:"finishedAt"`
	CPUCount   int       `json:"cpuCount"`
	MemoryMB   int64     `json:"memoryMB"`
	DiskSizeMB int64     `json:"diskSizeMB"`
	Tags       []string  `json:"tags"`
}

func buildIDOf(b sandbox.Built) string { return cmp.Or(b.BuildID, asUUID(b.Digest())) }

// asUUID takes at least 32 hexadecimal digits.
func asUUID(digits string) string {
	return digits[:8] + "-" + digits[8:12] + "-4" + digits[13:16] + "-8" + digits[17:20] + "-" + digits[20:32]
}

// builds returns the newest first.
func (t template) builds() (all []finished) {
	for _, tag := range slices.Sorted(maps.Keys(t.byTag)) {
		b := t.byTag[tag]
		at := slices.IndexFunc(all, func(f finished) bool { return f.BuildID == buildIDOf(b) })
		if at < 0 {
			at = len(all)
			all = append(all, finished{BuildID: buildIDOf(b), Status: ready, CreatedAt: b.Made, UpdatedAt: b.Made, FinishedAt: b.Made,
				CPUCount: b.Shape.CPUs, MemoryMB: b.Shape.Memory >> 20, DiskSizeMB: b.Shape.Disk >> 20})
		}
		all[at].Tags = append(all[at].Tags, tag)
	}
	slices.SortStableFunc(all, func(a, b finished) int { return b.CreatedAt.Compare(a.CreatedAt) })
	return all
}

// described has the fields of both of E2B's forms. harness counts no uses.
func (t template) described() map[string]any {
	builds := t.builds()
	shown := builds[0]
	fields := map[string]any{"templateID": t.name, "names": []string{t.name}, "aliases": []string{t.name}, "public": false, "isDefault": t.builtIn,
		"createdAt": builds[len(builds)-1].CreatedAt, "updatedAt": shown.UpdatedAt, "createdBy": nil, "lastSpawnedAt": nil, "spawnCount": 0,
		"buildCount": len(builds), "buildStatus": ready, "envdVersion": EnvdVersion}
	if at := slices.IndexFunc(builds, func(f finished) bool { return slices.Contains(f.Tags, defaultTag) }); at >= 0 {
		shown, fields["defaultBuild"] = builds[at], builds[at]
	}
	fields["buildID"], fields["cpuCount"], fields["memoryMB"], fields["diskSizeMB"] = shown.BuildID, shown.CPUCount, shown.MemoryMB, shown.DiskSizeMB
	return fields
}

func list(c *call.Call) error {
	all, err := allTemplates(c)
	if err != nil {
		return err
	}
	described := []map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		described = append(described, all[name].described())
	}
	return sendPage(c, described)
}

func describe(c *call.Call) error {
	found, err := findTemplate(c, c.R.PathValue("template"))
	if err != nil {
		return err
	}
	return c.Send(http.StatusOK, found.described())
}

func listBuilds(c *call.Call, name string) error {
	found, err := findTemplate(c, name)
	if err != nil {
		return err
	}
	// wanted reports whether a filter is absent, or has one of the values.
	wanted := func(filter string, values ...string) bool {
		given := c.R.URL.Query().Get(filter)
		return given == "" || slices.ContainsFunc(strings.Split(given, ","), func(value string) bool { return slices.Contains(values, value) })
	}
	return sendPage(c, slices.DeleteFunc(found.builds(), func(f finished) bool { return !wanted("statuses", f.Status) || !wanted("tags", f.Tags...) }))
}

func sendPage[T any](c *call.Call, all []T) error {
	page, from, err := pageOf(c, all, "nextToken", len(all))
	if err != nil {
		return err
	}
	if next := from + len(page); next < len(all) {
		c.W.Header().Set("X-Next-Token", strconv.Itoa(next))
	}
	return c.Send(http.StatusOK, page)
}

// pageOf returns the part of a list that the query asks for, and where that begins.
func pageOf[T any](c *call.Call, all []T, offsetName string, most int) (page []T, from int, err error) {
	query := c.R.URL.Query()
	from, fromErr := strconv.Atoi(cmp.Or(query.Get(offsetName), "0"))
	limit, limitErr := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(most)))
	if fromErr != nil || limitErr != nil || from < 0 || limit < 0 {
		return nil, 0, fs.Errorf(syscall.EINVAL, "%s and limit must be whole numbers", offsetName)
	}
	all = all[min(from, len(all)):]
	return append([]T{}, all[:min(limit, most, len(all))]...), from, nil
}

func listTags(c *call.Call, name string) error {
	found, err := findTemplate(c, name)
	if err != nil {
		return err
	}
	var tags []map[string]any
	for _, tag := range slices.Sorted(maps.Keys(found.byTag)) {
		tags = append(tags, map[string]any{"tag": tag, "buildID": buildIDOf(found.byTag[tag]), "createdAt": found.byTag[tag].Made})
	}
	return c.Send(http.StatusOK, tags)
}

func assignTags(c *call.Call) error {
	var body struct {
		Target string
		Tags   []string
	}
	if err := c.Read(&body); err != nil {
		return err
	}
	name, _ := split(body.Target)
	images, err := imagesOf(name, body.Tags)
	if err != nil {
		return err
	}
	source, err := Resolve(c, body.Target)
	if err != nil {
		return err
	}
	for _, as := range images {
		if _, err := call.Ask(c, ops.TagImage{Name: source["image"][0], Tag: wire.Tag{As: as}}); err != nil {
			return err
		}
	}
	tagged, err := findTemplate(c, name+":"+body.Tags[0])
	if err != nil {
		return err
	}
	return c.Send(http.StatusCreated, map[string]any{"tags": body.Tags, "buildID": tagged.builds()[0].BuildID})
}

func removeTags(c *call.Call) error {
	var body struct {
		Name string
		Tags []string
	}
	if err := c.Read(&body); err != nil {
		return err
	}
	found, err := findTemplate(c, body.Name)
	if err != nil {
		return err
	}
	if slices.Contains(body.Tags, defaultTag) {
		return fs.Errorf(syscall.EINVAL, "the tag %s cannot be removed; delete the template instead", defaultTag)
	}
	maps.DeleteFunc(found.byTag, func(tag string, _ sandbox.Built) bool { return !slices.Contains(body.Tags, tag) })
	return found.remove(c)
}

func remove(c *call.Call) error {
	found, err := findTemplate(c, c.R.PathValue("template"))
	if err != nil {
		return err
	}
	return found.remove(c)
}

func (t template) remove(c *call.Call) error {
	if t.builtIn {
		return fs.Errorf(syscall.EPERM, "%s is a built-in template, which stays", t.name)
	}
	for _, built := range t.byTag {
		if _, err := call.Ask(c, ops.RemoveImage{Name: built.Name}); err != nil {
			return err
		}
	}
	return c.Send(http.StatusNoContent, nil)
}
