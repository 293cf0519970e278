// DSH's own parser, patching, evaluation and schema, without its boot: one request and one reply per line.
import { createRequire } from 'node:module'
import { createInterface } from 'node:readline'

const resolve = createRequire(`${process.argv[2]}/`).resolve
const { load } = await import(resolve('js-yaml').replace(/index\.js$/, 'dist/js-yaml.mjs'))
const { applyEntryPatches, entryListSchema } = await import(resolve('@deepseek-ai/cordis-plugin-include'))
const { interpolate } = await import(resolve('@deepseek-ai/cordis-plugin-loader'))
const { Config } = await import(resolve('@deepseek-ai/dsh-mcp-client'))

const parse = (text) => load(text, { schema: entryListSchema })

function rows(layers) {
  return applyEntryPatches([], layers.flatMap(parse), () => {}).map((row) => {
    const disabled = Boolean(interpolate({}, row.disabled))
    const config = interpolate({}, row.config)
    if (!disabled) Config(structuredClone(config))
    return { id: row.id, disabled, config }
  })
}

for await (const line of createInterface({ input: process.stdin })) {
  const { text, layers } = JSON.parse(line)
  try {
    console.log(JSON.stringify({ value: layers ? rows(layers) : parse(text) }))
  } catch (error) {
    console.log(JSON.stringify({ error: String(error) }))
  }
}
