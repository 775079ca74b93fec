# packages: e2b
# The template base, which is the image dev, in a virtual machine.
start_e2b
"$PACKAGES/e2b/bin/python" - <<'END'
from e2b import Sandbox

with Sandbox.create(request_timeout=900) as sandbox:
    assert sandbox.get_info().template_id == "base"
    said = sandbox.commands.run("id -un; pwd; sudo id -un; python -c 'print(1)'; node -p 2; git --version", timeout=300).stdout
    assert said.startswith("user\n/home/user\nroot\n1\n2\ngit"), said
    assert sandbox.files.write("note", "hi").path == "/home/user/note"
END
TEMPLATE=base "$PACKAGES/e2b/bin/python" "$HERE/sandboxes.py"
