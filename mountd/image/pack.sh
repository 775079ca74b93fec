# Ends the script that debian.sh began, and prints the tree as a tar archive.
rm -rf /debs /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/cache/ldconfig/* /var/log/*.log
tar --create --file=- --numeric-owner --sort=name --directory=/ . >&3
