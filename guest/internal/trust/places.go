package trust

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// A format is a kind of store. remove undoes add byte for byte, and neither
// changes a store that is as it wants already.
type format struct {
	add, remove func(data []byte, ca *authority) ([]byte, error)
}

type store struct {
	name   string
	format format
	system bool // it is the bundle that most programs read
	stamp  stamp
}

// stores returns those that exist, each once.
func (d disk) stores(moreJavaHomes []string) (stores []store) {
	find := func(f format, system bool, patterns ...string) {
		for _, name := range d.expand(patterns...) {
			found, err := d.stamp(name)
			if err == nil && !d.inWorkspace(name) && !slices.ContainsFunc(stores, func(s store) bool { return s.stamp.inode == found.inode }) {
				stores = append(stores, store{name, f, system, found})
			}
		}
	}
	bundle, java := format{addToBundle, removeFromBundle}, format{addToKeystore, removeFromKeystore}
	find(bundle, true,
		"/etc/ssl/certs/ca-certificates.crt", // Debian, Alpine, Arch
		"/etc/pki/tls/certs/ca-bundle.crt",   // Red Hat
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
		"/etc/ssl/ca-bundle.pem", // SUSE
		"/etc/ssl/cert.pem",
	)
	find(bundle, false, "/etc/pki/ca-trust/extracted/*/*.pem", "/etc/pki/ca-trust/extracted/*/*.crt", "/opt/*/ssl/cacert.pem")
	for _, packages := range d.expand("/usr/lib/python3*/*-packages", "/usr/local/lib/python3*/*-packages", "/opt/*/lib/python3*/site-packages") {
		find(bundle, false, packages+"/certifi/cacert.pem", packages+"/pip/_vendor/certifi/cacert.pem")
	}

	find(java, false, "/etc/ssl/certs/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts", "/var/lib/ca-certificates/java-cacerts")
	homes := d.expand("/usr/lib/jvm/*", "/usr/java/*", "/usr/local/*jdk*", "/opt/*", "/opt/java/*", "/opt/*/lib/jvm")
	for _, user := range d.expand("/root", "/home/*") {
		homes = append(homes, d.expand(user+"/.sdkman/candidates/java/*", user+"/.jdks/*", user+"/.gradle/jdks/*")...)
	}
	for _, home := range append(homes, moreJavaHomes...) {
		find(java, false, home+"/lib/security/cacerts", home+"/jre/lib/security/cacerts")
	}
	return stores
}

// inWorkspace reports whether a name leads there. A workspace is left alone, as
// its files go to the host with no commit.
func (d disk) inWorkspace(name string) bool {
	at, err := d.resolve(name)
	return err == nil && strings.HasPrefix(at, path.Join(d.dir, "workspace")+"/")
}

// javaHomes returns where a job's variables say that Java may be.
func javaHomes(env []string) []string {
	homes := []string{path.Clean(lookUp(env, "JAVA_HOME"))}
	for dir := range strings.SplitSeq(lookUp(env, "PATH"), ":") {
		if prefix := path.Dir(path.Clean(dir)); !slices.Contains([]string{"/", "/usr", "/usr/local"}, prefix) {
			homes = append(homes, prefix, prefix+"/lib/jvm")
		}
	}
	return slices.DeleteFunc(homes, func(home string) bool {
		return !path.IsAbs(home) || strings.Contains(home, "\n")
	})
}

const (
	ownName    = "harness-secrets"
	anchors    = "/usr/local/share/ca-certificates"
	anchor     = anchors + "/" + ownName + ".crt"
	hashed     = "/etc/ssl/certs"
	sudoers    = "/etc/sudoers.d"
	maxSameSum = 4 // names in the hashed folder that differ only in their number
)

// ownFolders are made if they are missing, for a program that is installed later.
func ownFolders() []struct{ name, program string } {
	return []struct{ name, program string }{{anchors, "/usr/sbin/update-ca-certificates"}, {sudoers, "/usr/bin/sudo"}}
}

func (d disk) missingFolders() (names []string) {
	for _, folder := range ownFolders() {
		if !d.has(folder.name) {
			names = append(names, folder.name)
		}
	}
	return names
}

type ownFile struct {
	name string
	mode os.FileMode
	text string
}

// ownFiles are written where their folders exist. From the anchors, a
// distribution's tools put the certificate in every store that they make.
func (s *Stores) ownFiles(ca *authority) []ownFile {
	const note = "# harness keeps this file while the sandbox has secrets. It is in no commit.\n"
	profile, kept := note, ""
	for _, v := range s.variables() {
		profile += fmt.Sprintf("export %s=\"${%[1]s:-%s}\"\n", v.name, v.file)
		if v.needed {
			kept += " " + v.name
		}
	}
	return []ownFile{
		{anchor, 0o644, string(ca.pem)},
		{"/etc/pki/ca-trust/source/anchors/" + ownName + ".crt", 0o644, string(ca.pem)},
		{"/etc/pki/trust/anchors/" + ownName + ".crt", 0o644, string(ca.pem)},
		{"/etc/ca-certificates/trust-source/anchors/" + ownName + ".crt", 0o644, string(ca.pem)},
		{"/etc/profile.d/" + ownName + ".sh", 0o644, profile},
		{sudoers + "/" + ownName, 0o440, fmt.Sprintf("%sDefaults env_keep += %q\n", note, kept[1:])},
	}
}

func (s *Stores) addOwnFiles() (err error) {
	d := s.disk
	for _, folder := range s.added.folders {
		err = errors.Join(err, d.create(folder, func(at string) error {
			return errors.Join(os.Mkdir(at, 0o755), os.Chmod(at, 0o755))
		}))
	}
	for _, file := range s.ownFiles(s.ca) {
		err = errors.Join(err, d.create(file.name, func(at string) error { return writeFile(at, []byte(file.text), file.mode) }))
	}
	// These are the links that update-ca-certificates would make.
	const named = ownName + ".pem"
	err = errors.Join(err, d.create(hashed+"/"+named, func(at string) error { return os.Symlink(anchor, at) }))
	for _, name := range hashedNames(s.ca) {
		if d.leadsToOwn(name) {
			break
		}
		if !d.has(name) {
			return errors.Join(err, d.create(name, func(at string) error { return os.Symlink(named, at) }))
		}
	}
	return err
}

func hashedNames(ca *authority) (names []string) {
	for n := range maxSameSum {
		names = append(names, fmt.Sprintf("%s/%08x.%d", hashed, ca.subjectHash, n))
	}
	return names
}

func (d disk) leadsToOwn(name string) bool {
	at, err := d.entry(name)
	if err != nil {
		return false
	}
	target, _ := os.Readlink(at) // what is not a link leads nowhere
	return strings.Contains(target, ownName)
}

func (s *Stores) removeOwnFiles(added *record) (err error) {
	d := s.disk
	for _, name := range append(hashedNames(added.ca), hashed+"/"+ownName+".pem", hashed+"/ca-cert-"+ownName+".pem") {
		if d.leadsToOwn(name) {
			err = errors.Join(err, d.remove(name))
		}
	}
	for _, file := range s.ownFiles(added.ca) {
		err = errors.Join(err, d.remove(file.name))
	}
	for _, folder := range ownFolders() {
		if slices.Contains(added.folders, folder.name) && !d.has(folder.program) {
			_ = d.remove(folder.name) // it stays if the user has put something in it
		}
	}
	return err
}
