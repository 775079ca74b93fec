# Copies, the files API and SFTP see what commands see. This is for a VM and a
# container alike: it takes the sandbox of the current folder, and needs api.bash.

# fails_with PART COMMAND…
fails_with() {
	local said
	if said=$("${@:2}" 2>&1); then fail "\`${*:2}\` succeeded"; fi
	has "$said" "$1"
}

# reaches FOLDER carries files both ways, by each means.
reaches() {
	harness cp "$WORK/tree" "$BOX:$1"
	gets 201 PUT "/sandboxes/$BOX/files$1/new/put" -d put
	scp -q -F "$WORK/ssh-config" "$WORK/tree/file" "$BOX:$1/scp"
	is "$(guest "cd $1; cat tree/link scp new/put; echo reply >tree/reply" | xargs)" 'sent sent put'
	harness cp "$BOX:$1/tree" "$WORK/back"
	scp -q -F "$WORK/ssh-config" "$BOX:$1/tree/reply" "$WORK/back/scp"
	gets 200 GET "/sandboxes/$BOX/files$1/tree/reply"
	is "$(cat "$WORK"/back/{link,reply,scp} "$WORK/body" | xargs)" 'sent reply reply reply'
	gets 200 DELETE "/sandboxes/$BOX/files$1/new/put"
	guest "test ! -e $1/new/put"
	rm -r "$WORK/back"

	# fs/ is the disk, and takes no write that the mount would hide.
	fails_with 'Read-only file system' cp "$WORK/tree/file" "fs${2:-$1}/hidden"
	has "$(cat err)" 'harness cp'
	is "$(ls -A "fs${2:-$1}")" ''
}

sees_mounts() {
	mkdir "$WORK"/{tree,rw,ro}
	echo sent | tee "$WORK/tree/file" >"$WORK/ro/file"
	ln -s file "$WORK/tree/link"
	harness ssh --config "$BOX" >"$WORK/ssh-config"
	guest 'mkdir -p /srv/rw; echo beneath >/srv/beneath; ln -s /srv /linked'
	echo share "$WORK/rw" /linked/rw >ctl
	echo share "$WORK/ro" /srv/ro ro >ctl
	reaches /srv/rw
	is "$(cat "$WORK/rw/tree/file")" sent
	reaches /run
	reaches /dev/shm /dev
	not mv fs/srv/beneath fs/srv/rw/ 2>/dev/null
	not mkdir fs/run/folder 2>/dev/null

	# What the host has just changed is not taken from a cache.
	for text in short 'somewhat longer'; do
		echo "$text" >"$WORK/rw/scp"
		is "$(harness cp "$BOX:/srv/rw/scp" /dev/stdout)" "$text"
	done

	is "$(harness cp "$BOX:/srv/ro/file" /dev/stdout)" sent
	fails_with 'read-only file system' harness cp "$WORK/tree" "$BOX:/srv/ro"
	not scp -q -F "$WORK/ssh-config" "$WORK/ssh-config" "$BOX:/srv/ro/file" 2>/dev/null
	is "$(ls -A "$WORK/ro") $(cat "$WORK/ro/file")" 'file sent'

	# Nothing waits for a FIFO, a device or the kernel, and none is replaced.
	guest 'mkfifo /run/fifo'
	for path in run/fifo dev/zero; do
		gets 400 GET "/sandboxes/$BOX/files/$path"
		not scp -q -F "$WORK/ssh-config" "$BOX:/$path" "$WORK/back" 2>/dev/null
	done
	fails_with 'a device' harness cp "$WORK/tree/file" "$BOX:/dev/null"
	fails_with 'only by commands' harness cp "$BOX:/proc/kmsg" "$WORK/back"
	gets 403 GET "/sandboxes/$BOX/files/proc/1/environ"
	gets 200 GET "/sandboxes/$BOX/archive?path=/"
	tar tf "$WORK/body" >"$WORK/names"
	is "$(grep -E '^\./(proc|sys|dev)/|/tree/reply$' "$WORK/names" | xargs)" './dev/ ./proc/ ./run/tree/reply ./srv/rw/tree/reply ./sys/'

	echo share -d /linked/rw >ctl
	echo share -d /srv/ro >ctl
	echo bare >fs/srv/rw/file
	is "$(guest 'cat /srv/rw/file')" bare
}

# starts_in FOLDER: a relative path starts there, as commands do. scp's starts at home, like ~.
starts_in() {
	echo relative >"$WORK/relative"
	harness ssh --config "$BOX" >"$WORK/ssh-config"
	harness cp "$WORK/relative" "$BOX:by-cp"
	harness cp "$WORK/relative" "$BOX:~"
	scp -q -F "$WORK/ssh-config" "$WORK/relative" "$BOX:~/by-scp"
	gets 201 PUT "/sandboxes/$BOX/files/by-put?relative=true" -T "$WORK/relative"
	is "$(harness cp "$BOX:by-put" /dev/stdout)" relative
	is "$(guest 'pwd; set by-cp by-put ~/relative ~/by-scp; cat "$@"; rm "$@"' | xargs)" "$1 relative relative relative relative"
}
