# For the scripts that call the API with curl. They set URL, and put in CURL the
# options that every call needs.

# gets STATUS METHOD PATH [CURL-OPTION…] leaves the answer in $WORK/body.
gets() {
	local got
	got=$(curl -sS --noproxy '*' -m $((240 * SLOW)) "${CURL[@]}" -X "$2" "$URL$3" "${@:4}" \
		-o "$WORK/body" -D "$WORK/headers" -w '%{http_code}')
	[ "$got" = "$1" ] || fail "$2 $3 gave $got, not $1: $(head -c 500 "$WORK/body")"
}

# field FILTER and header NAME look into the last answer.
field() { jq -r "$1" "$WORK/body"; }
header() { tr -d '\r' <"$WORK/headers" | sed -n "s/^$1: //Ip"; }

# says PART: the last answer is a refusal with that in its sentence.
says() { has "$(field .error)" "$1"; }
