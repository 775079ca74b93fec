# Dockerfiles, built on containers: the files that they give, the cache, and builds that end early.
. "$E2E/outside.bash"
. "$E2E/container.bash"
start_daemon
needs_root
small=(--backend container --memory 256M --disk 256M --net none)
build() { harness build "${small[@]}" "$@" 2>"$WORK/progress" >/dev/null || { cat "$WORK/progress" >&9 && false; }; }
steps_run() { grep -E '^[0-9]+: ' progress | grep -v -e '(cached)$' -e ': FROM' | cut -d: -f1 | xargs; }
run_in() {
	harness create "$BOX" --image "$1" --backend container --net none "${@:3}" >/dev/null
	harness exec "$BOX" -- sh -c "$2"
	harness rm --purge "$BOX" 2>/dev/null
}

mkdir -p app/src/deep pack/bin
echo one >app/src/a.txt
echo two >app/src/deep/b.txt
echo secret >app/src/.env
ln -s a.txt app/src/link
chown -R 55:55 app/src
echo packed >pack/bin/tool
tar -C pack --owner 7 --group 8 -cjf app/pack.tar.bz2 .
printf '**/.env\nDockerfile\n' >app/.dockerignore
sed 's/$/\r/' >app/Dockerfile <<'END'
ARG BASE=busybox
FROM $BASE AS tools
ARG WORD=usual
RUN mkdir /out && echo $WORD >/out/word && chown 3:4 /out/word && ln /out/word /out/same
FROM scratch AS bare
COPY --from=tools /out /
FROM $BASE
RUN echo app:x:1000:1001::/home/app:/bin/sh >>/etc/passwd; env >/env; mkdir -m 750 /run/app && chown app /run/app && echo 1 >/run/app/pid; sleep 1000 &
ENV GREETING="hello there"
USER app
WORKDIR /srv/app
COPY src ./
COPY --chown=app --chmod=750 src/*.txt own/x
COPY --from=bare / /bare
ADD pack.tar.bz2 /opt
RUN <<EOF
#!/usr/bin/awk -f
BEGIN { print ENVIRON["HOME"], ENVIRON["GREETING"] >"made" }
EOF
USER root
COPY src/a.txt /run/app/
RUN ! pidof sleep && mv /run/app/a.txt /run/moved
USER app
CMD ["nothing"]
END
echo value | harness secret --all TOKEN a.test
build -t app --build-arg WORD=given app
is "$(run_in app 'echo $(id -un) $PWD $GREETING ${WORD-no word}; cat made /bare/word /opt/bin/tool; ls -A . /bare | xargs
	stat -c %u:%g:%a:%h . made a.txt own/x /bare/word /opt/bin/tool | xargs; grep -c -e TOKEN -e SSL /env || true')" \
	"app /srv/app hello there no word
/home/app hello there
given
packed
.: a.txt deep link made own /bare: same word
1000:1001:755:4 1000:1001:644:1 0:0:644:1 1000:1001:750:1 3:4:644:2 7:8:644:1
0"
is "$(run_in app 'cd /run; echo $(stat -c %u:%a app) $(ls app) $(cat app/pid moved)')" '1000:750 pid 1 one'
harness secret --all -d TOKEN

# A step depends on content and modes, and outlasts a restart and gc.
stop_daemon
start_daemon
harness gc -q
touch app/src/a.txt
echo other >app/src/.env
build -t app --build-arg WORD=given app
is "$(steps_run)" ''
chmod +x app/pack.tar.bz2
build -t app --build-arg WORD=given app
is "$(steps_run)" '15 16 21 22'
has "$(harness images -q)" app
has "$(harness df)" built

# The tree takes a folder of the host, and HTTP a tar. A container starts its server at each boot.
mkdir web
printf 'FROM app\nRUN echo page >index.html\n' >web/Dockerfile
echo "build web $WORK/web backend=container memory=256M net=none start='httpd -f -p 8080' ready='wget -qO- localhost:8080'" >"$H/ctl"
is "$(run_in web 'wget -qO- localhost:8080')" page
has "$(tar -C web -cz . | curl -sS --unix-socket "$HARNESS_HOME/daemon.sock" --data-binary @- \
	'http://harness/build?name=web&backend=container&memory=256M&net=none')" '"cached":true'
harness images rm web
not grep -q web "$H/.images"

# --network=none holds for its step alone.
echo hello >page
serve open
fetch="wget -qO- http://host.internal:$open/page"
printf 'FROM busybox\nRUN %s\nRUN --network=none ! %s\nRUN %s\n' "$fetch" "$fetch" "$fetch" >web/Dockerfile
harness build -t online --backend container --memory 256M --disk 256M --net "host.internal:$open" web 2>progress >/dev/null
is "$(grep -c '^    hello' progress)" 2

# A step that fails is left to be entered, as it ran.
printf 'FROM app\nARG WHY\nRUN echo $WHY >half; echo broke >&2; exit 3\n' >web/Dockerfile
not harness build -t web "${small[@]}" --disk 512M --build-arg WHY=because web 2>progress
has "$(cat progress)" $'    broke\nharness: line 3, RUN echo'
enter=$(tail -n 1 progress | sed 's/ --pty//')
is "$(echo 'echo $(id -un) $WHY $(cat half)' | $enter)" 'app because because'
harness rm --purge "$(harness ls -q)" 2>/dev/null

# Neither an interrupt nor a crash leaves a sandbox.
printf 'FROM busybox\nRUN echo begun; sleep 1000\n' >web/Dockerfile
no_sandbox() { [ -z "$(harness ls -q; harness ls --removed -q)" ]; }
for end in interrupt crash; do
	harness build -t web "${small[@]}" web 2>"$end" &
	builder=$!
	eventually grep -q '^    begun' "$end"
	remember_holdings
	if [ $end = interrupt ]; then kill $builder; else stop_daemon KILL && start_daemon; fi
	not wait $builder
	eventually no_sandbox
	eventually released
done
stop_daemon
