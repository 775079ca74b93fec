# Packs what the host asked for, less what it has.
pack() {
	request=$out/$n.request
	[ -f "$request" ] || return 0
	{
		grep -v '^\^' "$request"
		# pack-objects fails on a commit that it does not know.
		sed -n 's/^\^//p' "$request" | git rev-list --no-walk --ignore-missing --stdin | sed 's/^/^/'
	} | git -c core.bigFileThreshold=64m pack-objects -q --revs --stdout --delta-base-offset --missing=allow-any >"$out/$n.pack"
}
each pack "$@"
