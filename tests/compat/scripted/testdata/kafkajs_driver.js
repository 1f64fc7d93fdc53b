// Drives kafkajs. ../doc.go describes the jobs.
const { readFileSync } = require('node:fs')
const { json, text } = require('node:stream/consumers')
const { CompressionCodecs, CompressionTypes, Kafka, logLevel } = require('kafkajs')

CompressionCodecs[CompressionTypes.Snappy] = require('kafkajs-snappy')
const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP, snappy: CompressionTypes.Snappy }

const job = JSON.parse(process.argv[2])
const kafka = new Kafka({
  brokers: job.brokers,
  logLevel: logLevel.WARN,
  logCreator: () => entry => console.error(JSON.stringify(entry.log)),
  connectionTimeout: 10_000,
  ...(job.mechanism && {
    ssl: { ca: readFileSync(job.authority) },
    sasl: { mechanism: job.mechanism.toLowerCase(), username: job.user, password: job.password },
  }),
})

const print = event => console.log(JSON.stringify(event))

const convert = (partition, m) => ({
  partition,
  offset: Number(m.offset),
  timestamp: Number(m.timestamp),
  key: m.key?.toString() ?? null,
  value: m.value?.toString() ?? null,
  headers: Object.fromEntries(Object.entries(m.headers).map(([name, value]) => [name, value.toString()])),
})

async function join(autoCommit, onRecord) {
  const consumer = kafka.consumer({ groupId: job.group, heartbeatInterval: 500, maxWaitTimeInMs: 200 })
  consumer.on(consumer.events.GROUP_JOIN, ({ payload }) => print({ assigned: payload.memberAssignment[job.topic] ?? [] }))
  await consumer.connect()
  await consumer.subscribe({ topic: job.topic, fromBeginning: true })
  await consumer.run({ autoCommit, eachMessage: async ({ partition, message }) => onRecord(convert(partition, message)) })
  return consumer
}

async function produce() {
  const records = await json(process.stdin)
  const producer = kafka.producer({ idempotent: true })
  await producer.connect()
  const answers = await producer.send({ topic: job.topic, compression: codecs[job.codec], messages: records })
  const next = new Map(answers.map(answer => [answer.partition, Number(answer.baseOffset)]))
  for (const record of records) {
    const offset = next.get(record.partition)
    next.set(record.partition, offset + 1)
    print({ record: { ...record, offset } })
  }
  await producer.disconnect()
}

async function consume() {
  const consumer = await join(true, record => print({ record }))
  await text(process.stdin)
  await consumer.disconnect()
}

async function transact() {
  const records = []
  let haveAll
  const allRead = new Promise(resolve => (haveAll = resolve))
  const consumer = await join(false, record => {
    if (records.push(record) === job.count) haveAll()
  })
  await allRead
  const ends = new Map(records.map(record => [record.partition, record.offset + 1]))
  const read = [...ends].map(([partition, offset]) => ({ partition, offset: String(offset) }))
  const rewound = read.map(({ partition }) => ({ partition, offset: '0' }))
  const producer = kafka.producer({ transactionalId: job.group, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()
  for (const [partitions, end] of [[read, 'commit'], [rewound, 'abort']]) {
    const transaction = await producer.transaction()
    await transaction.send({ topic: job.output, messages: records })
    await transaction.sendOffsets({ consumerGroupId: job.group, topics: [{ topic: job.topic, partitions }] })
    await transaction[end]()
  }
  await producer.disconnect()
  await consumer.disconnect()
}

const commands = { produce, consume, transact }
commands[job.command]()
