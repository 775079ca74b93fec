package image

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOldHostsAreRefusedByName(t *testing.T) {
	for name, rest := range map[string]string{
		"Ubuntu 22.04.5 LTS":             "VERSION_CODENAME=jammy\nUBUNTU_CODENAME=jammy\n",
		"Linux Mint 21.3":                "VERSION_CODENAME=virginia\nUBUNTU_CODENAME=\"jammy\"\n",
		"Debian GNU/Linux 11 (bullseye)": "VERSION_CODENAME=bullseye",
	} {
		wantError(t, checkHost("PRETTY_NAME=\""+name+"\"\n"+rest), syscall.ENOTSUP, name+" is too old", "Ubuntu 24.04")
	}
	for _, text := range []string{"", "VERSION_CODENAME=bookworm\n", "VERSION_CODENAME=forky\n", "UBUNTU_CODENAME=noble\n", "# VERSION_CODENAME=jammy\n"} {
		check(t, checkHost(text))
	}
}

func TestKeyringIsFoundUnderEitherName(t *testing.T) {
	for _, suffix := range []string{".gpg", ".pgp"} {
		stem := filepath.Join(t.TempDir(), "keyring")
		_, err := hostKeyring(stem)
		wantError(t, err, syscall.ENOENT, "debian-archive-keyring")
		check(t, os.WriteFile(stem+suffix, nil, 0o644))
		if got, err := hostKeyring(stem); got != stem+suffix {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

// fetchWithKeys reads the current release's lists, trusting only the host's keyrings of those names.
func fetchWithKeys(t *testing.T, names ...string) error {
	var keys []byte
	for _, name := range names {
		path, err := hostKeyring(filepath.Join(filepath.Dir(keyringStem), "debian-archive-"+name))
		check(t, err)
		key, err := os.ReadFile(path)
		check(t, err)
		keys = append(keys, key...)
	}
	// apt checks signatures as another user, who can't enter t.TempDir.
	file, err := os.CreateTemp("", "keyring*.gpg")
	check(t, err)
	defer os.Remove(file.Name())
	check(t, file.Chmod(0o644))
	_, err = file.Write(keys)
	check(t, err)
	check(t, file.Close())
	mirror, err := chooseMirror(os.Getenv("HARNESS_MIRROR"))
	check(t, err)
	return archive{dir: t.TempDir(), suite: currentRelease().suite, keyring: file.Name()}.fetchLists(t.Context(), &build{}, mirror)
}

func TestKeyringWithoutTheKeysIsNamedAsTheCause(t *testing.T) {
	wantError(t, fetchWithKeys(t, "removed-keys"), syscall.ENOKEY, "none of the keys", "upgrade the package debian-archive-keyring")
}

// Ubuntu 24.04's keyring is older than Debian 13's keys.
func TestKeysOfDebian12AreEnough(t *testing.T) {
	check(t, fetchWithKeys(t, "bookworm-automatic", "bookworm-security-automatic"))
}
