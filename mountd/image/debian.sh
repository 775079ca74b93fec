# Runs as root of a tree made by layOutDebian, and installs its packages.
set -eu
umask 022
exec 3>&1 >&2

# The host's umask shaped the folders that were made from outside.
chmod 755 / /usr /usr/bin /usr/sbin /usr/lib /usr/lib64

cat >/etc/dpkg/dpkg.cfg.d/no-docs <<'END'
path-exclude /usr/share/doc/*
path-include /usr/share/doc/*/copyright
path-exclude /usr/share/info/*
path-exclude /usr/share/lintian/*
path-exclude /usr/share/locale/*/*
path-exclude /usr/share/man/*/*
END
rm -rf /usr/share/doc/* /usr/share/info/* /usr/share/lintian/* /usr/share/locale/* /usr/share/man/*

# ldconfig is static, so it would see the host's files and not this tree.
mkdir /debs/bin
ln -s ../../usr/bin/true /debs/bin/ldconfig
PATH=/debs/bin:$PATH

: >/var/lib/dpkg/status
dpkg --force-unsafe-io --force-depends --install /debs/first/*.deb
dpkg --force-unsafe-io --force-depends --unpack /debs/rest/*.deb
dpkg --force-unsafe-io --configure --pending
/usr/sbin/ldconfig -r "$FAKECHROOT_BASE"

printf %s "$SOURCES" >/etc/apt/sources.list
printf %s "$HOSTS" >/etc/hosts
echo 'Acquire::Languages "none";' >/etc/apt/apt.conf.d/no-languages
