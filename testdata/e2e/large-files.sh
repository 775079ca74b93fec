# Large copies overlap their pieces. They arrive whole whatever befalls the machine meanwhile.
new_box "$BOX" net=none
head -c 24000001 /dev/urandom >"$WORK/large"
sum=$(md5sum <"$WORK/large")

# amid_commits COMMAND… commits a few times while it runs, and moves to a new VMM once.
amid_commits() {
	"$@" &
	local copier=$! round=0
	while ((round < 4)) && kill -0 $copier 2>/dev/null; do
		echo commit >ctl
		if ((round++ % 3 == 1)); then echo pause >ctl; fi
		sleep 0.1
	done
	wait $copier
}
amid_commits cp "$WORK/large" fs/root/large
is "$(guest 'md5sum <large')" "$sum"
amid_commits cp fs/root/large "$WORK/back"
cmp "$WORK/large" "$WORK/back"

# A commit holds each write that has returned, though the file is still open.
python3 - "$WORK/large" <<'PYTHON'
import sys

with open("fs/root/open", "wb", buffering=0) as file:
    for piece in range(50):
        file.write(open(sys.argv[1], "rb").read(100000))
    with open("ctl", "w") as ctl:
        ctl.write("commit\n")
PYTHON
is "$(stat -c %s head/fs/root/open)" 5000000

# A copy that fills the disk fails, even if only its last piece does not fit.
room() { echo $(($(stat -f -c '%f * %S' fs))); }
fallocate -l $(($(room) - 30000000)) fs/root/filler # ext4 keeps 16 MiB of that back
has "$(not cp "$WORK/large" fs/root/cut 2>&1)" "No space left"
fitted=$(stat -c %s fs/root/cut)
on_gvisor || cmp -n "$fitted" "$WORK/large" fs/root/cut
rm fs/root/cut
guest sync
head -c $((fitted + 200000)) "$WORK/large" >"$WORK/barely"
has "$(not cp "$WORK/barely" fs/root/cut 2>&1)" "No space left"
