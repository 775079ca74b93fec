// A sandbox's life through E2B's JavaScript SDK.
import assert from 'node:assert/strict'
import { AuthenticationError, NotFoundError, Sandbox } from 'e2b'

const template = process.env.TEMPLATE
const metadata = { run: `${process.pid} a&b=é` }

async function listed(state) {
  const pages = Sandbox.list({ query: { metadata, state: [state] }, limit: 1 })
  const ids = []
  while (pages.hasNext) ids.push(...(await pages.nextItems()).map((info) => info.sandboxId))
  return ids
}

await assert.rejects(Sandbox.create(template, { apiKey: 'e2b_' + '0'.repeat(40) }), AuthenticationError)
await assert.rejects(Sandbox.create(template, { volumeMounts: { '/data': 'data' } }), /volumes/)

let first = await Sandbox.create(template, { metadata, envs: { GREETING: 'hi' }, allowInternetAccess: false })
await first.setTimeout(3_600_000)
const info = await first.getInfo()
assert.deepEqual([info.metadata, info.state, info.allowInternetAccess], [metadata, 'running', false])
assert.ok(info.endAt - Date.now() > 3_000_000)

// What is in /dev/shm is in memory alone.
await first.commands.run('echo $GREETING >/dev/shm/kept')
assert.equal(await first.pause(), true)
assert.equal(await first.isRunning(), false)
assert.deepEqual(await listed('paused'), [first.sandboxId])
first = await Sandbox.connect(first.sandboxId)
assert.equal(await (await fetch(await first.downloadUrl('/dev/shm/kept'))).text(), 'hi\n')
assert.equal((await first.getMetrics())[0].cpuCount, info.cpuCount)

// 2.31 has no fork.
const snapshot = await first.createSnapshot()
const copies = [await Sandbox.create(snapshot.snapshotId, { metadata }), ...((await first.fork?.()) ?? [])]
assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true)
assert.equal((await listed('running')).length, 1 + copies.length)
for (const sandbox of [first, ...copies]) {
  assert.equal(await sandbox.files.read('/dev/shm/kept'), 'hi\n')
  await sandbox.kill()
}
await assert.rejects(first.getInfo(), NotFoundError)
assert.equal(await Sandbox.kill(first.sandboxId), false)
