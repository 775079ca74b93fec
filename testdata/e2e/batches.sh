# Batches of real guests: the forks have the memory, and a score has not.
new_box
start_counter
read -r pid _ <<<"$(count)"
echo commit good >ctl

echo fork -n 2 "$BOX" label=run=7 >ctl
is "$(harness ls -q --label run=7 | xargs)" "$BOX-1 $BOX-2"
for i in 1 2; do is "$(cd "../$BOX-$i" && count)" "$pid 2"; done
refused ctl "fork -n 3 $BOX" 'File exists' "$BOX-1"
not test -e "../$BOX-3"
harness rm -q "$BOX-1" "$BOX-2"

ask='echo >/run/ask; cat /run/answer'
harness -s "$BOX" map -n 1 --prefix "$BOX-map" --keep first --json --score "! test -p /run/ask && cat /root/work" -- sh -c "($ask) >/root/work" >"$WORK/out"
has "$(cat "$WORK/out")" '"score":{"exit_code":0,"stdout":"'"$pid 2"
is "$(cd "../$BOX-map-1" && count)" "$pid 3"

# No file tells the bad commit from the good one.
echo commit still good >ctl
count
echo commit bad >ctl
is "$(harness -s "$BOX" bisect HEAD~2 HEAD -- sh -c "[ \"\$($ask)\" = '$pid 2' ]")" "$(cat head/id)"
is "$(count)" "$pid 3"
