# A running template: each sandbox from it wakes with the same server, and is otherwise its own.
cat >Dockerfile <<'END'
FROM busybox
WORKDIR /srv
COPY page /run/site/
RUN ln -s /run/site/page index.html
END
echo hello >page
harness build -q -t "$BOX" --memory 256M --disk 256M --net none --ready 'wget -qO- localhost:8080' \
	--start 'head -c 8 /dev/urandom | md5sum >/dev/shm/started; exec httpd -f -p 8080' >/dev/null
for name in a b; do
	harness create "$BOX-$name" --image "$BOX" --net "$name.test" >/dev/null
	cd "$H/$BOX-$name"
	is "$(guest 'wget -qO- localhost:8080; hostname' | xargs) $(wc -l <log) $(key net) $(cat jobs/start/status)" "hello $BOX-$name 1 list,$name.test running"
	guest 'cat /dev/shm/started; head -c 8 /dev/urandom | md5sum' >"$WORK/$name"
done
harness images rm "$BOX"
cd "$WORK"
is "$(head -n 1 a)" "$(head -n 1 b)"
not cmp -s a b
