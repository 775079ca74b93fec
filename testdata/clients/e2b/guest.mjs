// Commands, terminals, files and watches, through E2B's JavaScript SDK. Takes a running sandbox's name.
import assert from 'node:assert/strict'
import { CommandExitError, NotFoundError, Sandbox, TimeoutError } from 'e2b'

const { commands, files, pty } = await Sandbox.connect(process.argv[2])
const dir = `/tmp/js${process.pid}`
assert.deepEqual([await files.makeDir(dir), await files.makeDir(dir)], [true, false])

const done = await commands.run('echo $A; pwd >&2', { envs: { A: 'é' }, cwd: dir })
assert.deepEqual([done.stdout, done.stderr], ['é\n', `${dir}\n`])
await assert.rejects(commands.run('exit 3'), (error) => error instanceof CommandExitError && error.exitCode === 3)
await assert.rejects(commands.run('sleep 600', { timeoutMs: 300 }), TimeoutError)

const reader = await commands.run('read a; echo $$ $a', { background: true, stdin: true, timeoutMs: 0 })
await reader.disconnect()
assert.ok((await commands.list()).some((p) => p.pid === reader.pid))
const again = await commands.connect(reader.pid)
await commands.sendStdin(reader.pid, 'typed\n')
assert.equal((await again.wait()).stdout, `${reader.pid} typed\n`)
const sleeper = await commands.run('sleep 600', { background: true })
assert.deepEqual([await sleeper.kill(), await commands.kill(sleeper.pid)], [true, false])

let shown = ''
const terminal = await pty.create({ cols: 80, rows: 24, onData: (data) => void (shown += Buffer.from(data)) })
await pty.resize(terminal.pid, { cols: 100, rows: 30 })
await pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
await terminal.wait()
assert.match(shown, /30 100/)

let hear
const heard = new Promise((resolve) => (hear = resolve))
const watch = await files.watchDir(dir, hear)
await files.write([
  { path: `${dir}/a/"é"`, data: '' },
  { path: `${dir}/b`, data: new Uint8Array([0, 255]).buffer },
])
const event = await heard
assert.deepEqual([event.type, event.name], ['create', 'a'])
await watch.stop()

await files.write(`${dir}/c`, 'packed', { gzip: true })
assert.deepEqual([await files.read(`${dir}/a/"é"`), await files.read(`${dir}/c`)], ['', 'packed'])
assert.deepEqual([...(await files.read(`${dir}/b`, { format: 'bytes' }))], [0, 255])
assert.equal((await files.rename(`${dir}/c`, `${dir}/d`)).size, 6)
const listed = await files.list(dir, { depth: 2 })
assert.deepEqual(listed.map((entry) => `${entry.type} ${entry.name}`), ['dir a', 'file "é"', 'file b', 'file d'])
assert.ok(Math.abs(listed[0].modifiedTime - Date.now()) < 3_600_000)
await files.remove(dir)
assert.equal(await files.exists(dir), false)
await assert.rejects(files.read(`${dir}/b`), NotFoundError)
