// Builds the template that argv names, from ./files.
import assert from 'node:assert/strict'
import { Template } from 'e2b'

const name = process.argv[2]
const template = Template({ fileContextPath: process.cwd() }).fromImage('debian').copy('files', 'copy').skipCache().runCmd('cat copy/link.txt')
const log = []
await Template.build(template, name, { onBuildLogs: (entry) => log.push(entry.message) })
assert.ok(log.includes('one'), log.join('\n'))
assert.ok(await Template.exists(name))
await assert.rejects(Template.build(Template().fromTemplate('absent'), name), /was not found/)
