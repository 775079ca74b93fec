# Runs every sh block of docs/tutorial.md as written, in one shell and on a fresh
# home. A text block is exactly what the sh block before it must print.
trap 'cd "$WORK"; harness shutdown -q 2>/dev/null' EXIT
mkdir blocks start
awk '
	/^```sh$/   { file = sprintf("blocks/%02d.sh", ++n); next }
	/^```text$/ { file = sprintf("blocks/%02d.want", n); next }
	/^```/      { file = "" }
	file        { print >file }
' "$E2E/../../docs/tutorial.md"

cd start
compared=0
for block in "$WORK"/blocks/*.sh; do
	. "$block" </dev/null >"$WORK/got"
	if [ -f "${block%.sh}.want" ]; then
		is "$(cat "$WORK/got")" "$(cat "${block%.sh}.want")"
		compared=$((compared + 1))
	fi
done
is "$compared" "$(grep -c '^```text$' "$E2E/../../docs/tutorial.md")"

# The last step leaves no daemon and no mount.
wait $!
not test -e tree/ctl
