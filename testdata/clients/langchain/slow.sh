# LangChain's own tests of a sandbox, through langchain-e2b, on the template base.
# packages: langchain
echo 'backend = "gvisor"' >>"$HARNESS_HOME/config.toml"
start_e2b

# The first use imports the image, which can take longer than an SDK waits.
harness create first --image dev
harness rm first

"$PACKAGES/langchain/bin/python" -m pytest -q -rxs -p no:cacheprovider --asyncio-mode auto "$HERE"
is "$(harness ls -q)" ''
