# Capabilities that add nothing to an image. make test-desktop covers one that does.
refused "$H/ctl" "create $BOX capabilities=exec,telepathy" 'not supported' '"telepathy"'
refused "$H/ctl" "create $BOX image=busybox capabilities=computer_use" 'not supported' 'image=debian'
not test -e "$H/$BOX"

new_box "$BOX" 'capabilities="Exec, files,exec,"'
is "$(key capabilities)" exec,files
is "$(guest 'echo $SIDECAR_CAPABILITIES')" exec,files
has "$(harness get "$BOX")" 'capabilities exec,files'
refused "$H/ctl" "create $BOX-copy image=$BOX@HEAD capabilities=computer_use" 'not supported' 'a commit cannot be added to'

not test -e desktop
has "$(exits 1 harness -s "$BOX" desktop click 2>&1)" 'has no desktop'
has "$(exits 1 harness -s "$BOX" desktop screenshot "$WORK/screen.png" 2>&1)" 'has no desktop'

# They share a template with those that asked for others, and get only their own.
harness create -q --name "$BOX-cli" --image busybox --memory 256M --disk 1G --capabilities forks,terminal
is "$(harness exec "$BOX-cli" -- sh -c 'echo $SIDECAR_CAPABILITIES')" forks,terminal
