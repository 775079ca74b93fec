"""Builds the template that argv names, from ./files."""

import os
import sys
import traceback

from e2b import BuildException, Template, wait_for_file

name = sys.argv[1]


def start():
    return Template(file_context_path=os.getcwd()).from_image("debian").copy("files/*.txt", "got")


def build(template, **options):
    log = []
    info = Template.build(template, name, on_build_logs=lambda entry: log.append(entry.message), **options)
    return info, log


template = (
    start()
    .copy("files/one.txt", "/opt/one", user="root", mode=0o600)
    .set_envs({"APP": "/srv/app", "SECRET": "it's \"`x`"})
    .run_cmd('echo "$(id -un) in $PWD has $(cat got/one.txt)"')
    .set_user("ann")
    .set_workdir("$APP")
    .set_start_cmd(
        'echo "$(id -un) $PWD $SECRET" >/tmp/part && mv /tmp/part /tmp/started', wait_for_file("/tmp/started")
    )
)
assert not Template.exists(name) and Template.exists("base")
info, log = build(template, tags=["v1"])
# The steps of the other version's build are in the cache.
assert "user in /home/user has one" in log or any(line.startswith("CACHED [4] RUN") for line in log), log
assert Template.exists(name)

assert Template.assign_tags(f"{name}:v1", "stable").build_id == info.build_id
assert [tag.tag for tag in Template.get_tags(info.template_id)] == ["stable", "v1"]
Template.remove_tags(name, "stable")
assert [tag.tag for tag in Template.get_tags(info.template_id)] == ["v1"]

_, log = build(start())
assert any("already cached" in line for line in log) and "CACHED [1] COPY files/*.txt got" in log, log

try:
    build(start().run_cmd("echo why; exit 3"))
    raise AssertionError("a step that fails went unnoticed")
except BuildException as error:
    assert "exit 3" in str(error) and '"why"' in str(error), error
    assert "run_cmd" in traceback.format_exc()
