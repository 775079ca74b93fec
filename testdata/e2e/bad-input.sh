# Bad input gets an errno and a sentence, and changes nothing.
new_box
before=$(ls "$H" branches commits; cat log)
invalid="Invalid argument" missing="No such file" exists="File exists"

refused "$H/ctl" "frobnicate x" "$invalid" "unknown command"
refused "$H/ctl" "create" "$invalid" "usage: create NAME"
refused "$H/ctl" "create $BOX" "$exists" "exists already"
for name in ctl err ../up .hidden -dash a/b "$(printf 'x%.0s' {1..64})"; do
	refused "$H/ctl" "create $name" "$invalid" "name a sandbox"
done
refused "$H/ctl" "create $BOX-2 memory=900T" "$invalid" "memory is 900T"
refused "$H/ctl" "create $BOX-2 memory=512" "$invalid" "memory is 512 bytes"
refused "$H/ctl" "create $BOX-2 memory=-1G" "$invalid" "not a size"
refused "$H/ctl" "create $BOX-2 disk=99999999999999999999999G" "$invalid" "too large"
refused "$H/ctl" "create $BOX-2 disk=20M" "$invalid" "needs at least"
refused "$H/ctl" "create $BOX-2 cpus=0" "$invalid" "cpus is 0"
refused "$H/ctl" "create $BOX-2 colour=red" "$invalid" 'unknown key "colour"'
refused "$H/ctl" "create $BOX-2 image=plan9" "$missing" "busybox"
refused "$H/ctl" "create $BOX-2 backend=xen" "$invalid" "xen"
refused "$H/ctl" "create '$BOX-2" "$invalid" "quote"
refused "$H/ctl" "rm $BOX-2" "$missing" "no sandbox"
not mkdir "$H/bad name" 2>/dev/null
has "$(cat "$H/err")" "name a sandbox"

refused ctl "checkout nope" "$missing" "no branch or commit"
refused ctl "checkout HEAD~5" "$missing" "before the first commit"
refused ctl "checkout HEAD~x" "$invalid" "not a ref"
refused ctl "checkout ghost@main" "$missing" "no sandbox"
refused ctl "checkout -" "$missing" "no checkout to undo"
refused ctl "checkout --hard main" "$invalid" "unknown option"
refused ctl "checkout -b main" "$exists" "exists already"
refused ctl "branch main/sub" "$exists" "both a branch and a folder"
refused ctl "branch ../up" "$invalid" "cannot name a branch"
refused ctl "branch HEAD" "$invalid" "reserved"
refused ctl "fork $BOX" "$exists" "exists already"
refused ctl "fork $BOX-2 nope" "$missing" "no branch or commit"
refused ctl "commit --ifhead abcd" "$invalid" "unknown option"
refused ctl "set idle soon" "$invalid" "not a time"
refused ctl "set colour red" "$invalid" "unknown setting"
refused ctl "resize 0 10" "$invalid" "columns"
refused ctl "commit $(printf 'x%.0s' {1..70000})" "$invalid" "64 KiB"
not sh -c "printf 'commit\n' | iconv -t UTF-16 >ctl" 2>/dev/null
has "$(cat err)" UTF-16

# Lines after a failed one are refused, and err keeps the first cause.
{ echo checkout nope; echo commit must not happen; } >ctl 2>/dev/null || true
has "$(cat err)" "checkout nope"
is "$(ls "$H" branches commits; cat log)" "$before"

# Input as people type and save it works, and success clears err.
printf '\xef\xbb\xbf# a comment\r\n\r\n  COMMIT   tidy message  \r\n\tBranch "a.b"\r\n' >ctl
is "$(cat head/message err)" "tidy message"
test -L branches/a.b
printf 'commit no newline' >ctl
is "$(cat head/message)" "no newline"
printf '\xef\xbb\xbfcd /tmp\r\npwd\r\n' >exec
is "$(cat exec)" /tmp
echo create "$BOX-2" Image=busybox MEMORY = 256MiB disk=1g >"$H/ctl"
is "$(key memory "$H/$BOX-2/ctl")" $((256 << 20))
