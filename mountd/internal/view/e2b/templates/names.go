package templates

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"harness/fs"
	"harness/mountd/image"
	"harness/mountd/internal/core/sandbox"
	"harness/mountd/internal/feature/build"
	"harness/mountd/internal/ops"
	"harness/mountd/internal/view/e2b/call"
	"harness/mountd/wire"
)

const (
	baseTemplate = "base"
	baseUser     = "user"
	defaultTag   = "default"
)

// To E2B, latest is a tag like any other, while an image's latest is its default.
// So an image's name has one more underscore after such a tag.
var latestTag = regexp.MustCompile(`^latest_*$`)

// imageOf names the image that holds one tag of a template.
func imageOf(name, tag string) string {
	switch {
	case tag == defaultTag:
		return name
	case latestTag.MatchString(tag):
		tag += "_"
	}
	return name + ":" + tag
}

// templateOf undoes imageOf.
func templateOf(image string) (name, tag string) {
	name, tag = split(image)
	if latestTag.MatchString(tag) {
		tag = strings.TrimSuffix(tag, "_")
	}
	return name, cmp.Or(tag, defaultTag)
}

// split takes NAME or NAME:TAG. A registry's port is no tag, and E2B's names know no case.
func split(reference string) (name, tag string) {
	name = reference
	if at := strings.LastIndex(reference, ":"); at > strings.LastIndex(reference, "/") {
		name, tag = reference[:at], reference[at+1:]
	}
	return strings.ToLower(name), tag
}

// ImageFor names the image that is to hold a new template, which is NAME or NAME:TAG.
func ImageFor(reference string) (string, error) {
	name, tag := split(reference)
	images, err := imagesOf(name, []string{cmp.Or(tag, defaultTag)})
	if err != nil {
		return "", err
	}
	return images[0], nil
}

// Reference returns an image's NAME:TAG as a template.
func Reference(image string) string {
	name, tag := templateOf(image)
	return name + ":" + tag
}

// imagesOf names the images for the tags of a template that is to be written.
func imagesOf(name string, tags []string) (images []string, err error) {
	const mostTags = 64
	switch {
	case name == baseTemplate || slices.Contains(image.BuiltIn(), name):
		return nil, fs.Errorf(syscall.EEXIST, "%s is a built-in template; choose another name", name)
	case len(tags) == 0 || len(tags) > mostTags:
		return nil, fs.Errorf(syscall.EINVAL, "give 1 to %d tags", mostTags)
	}
	for _, tag := range tags {
		if strings.ContainsAny(tag, ":/") {
			return nil, fs.Errorf(syscall.EINVAL, "%.80q cannot be a tag; give it without the template's name", tag)
		}
		if err := build.CheckName(imageOf(name, tag)); err != nil {
			return nil, err
		}
		images = append(images, imageOf(name, tag))
	}
	return images, nil
}

// Resolve returns the keys of create that make a sandbox from a template. Unlike
// the key image, it takes no path and pulls nothing.
func Resolve(c *call.Call, reference string) (wire.Keys, error) {
	name, tag := split(reference)
	tag = cmp.Or(tag, defaultTag)
	switch {
	case name == baseTemplate && tag == defaultTag:
		return wire.Keys{"image": {image.Dev}, "user": {baseUser}}, nil
	case slices.Contains(image.BuiltIn(), name) && tag == defaultTag:
		return wire.Keys{"image": {name}}, nil
	}
	images, err := call.Ask(c, ops.BuiltImages{})
	if err != nil {
		return nil, err
	}
	// A build's ID may stand in for a tag.
	at := slices.IndexFunc(images, func(b sandbox.Built) bool {
		of, _ := templateOf(b.Name)
		return b.Name == imageOf(name, tag) || of == name && b.BuildID == tag
	})
	if at < 0 {
		return nil, errNoTemplate(reference)
	}
	return wire.Keys{"image": {images[at].Name}}, nil
}

func errNoTemplate(reference string) error {
	return fs.Errorf(syscall.ENOENT, "the template %.200q was not found; build it with Template.build or harness build, or use %s", reference, baseTemplate)
}
