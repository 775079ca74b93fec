# Follows debian.sh in the image dev.

useradd --uid 1000 --user-group --groups sudo --shell /bin/bash user
cp -r /etc/skel /home/user
chown -R user:user /home/user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user

# su and sudo -i take the locale from here.
echo LANG=C.UTF-8 >/etc/default/locale

# The whole machine is the project's environment, so pip needs no venv (PEP 668).
echo 'path-exclude /usr/lib/python3*/EXTERNALLY-MANAGED' >/etc/dpkg/dpkg.cfg.d/pip
rm /usr/lib/python3*/EXTERNALLY-MANAGED
printf '[global]\nroot-user-action = ignore\n' >/etc/pip.conf

# pip won't upgrade a package whose files are not listed. With an empty list it
# leaves Debian's copy alone, and puts the new one ahead of it in /usr/local.
for package in /usr/lib/python3/dist-packages/*.dist-info; do
	: >"$package/RECORD"
done

# pip install and npm install -g write here, and then work for user as for root.
mkdir -p /usr/local/lib/node_modules "/usr/local/lib/$(readlink /usr/bin/python3)/dist-packages"
chown -hR user:user /usr/local
