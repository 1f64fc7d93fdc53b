"""Drives confluent-kafka, which wraps librdkafka."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Optional

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

import driver
from driver import Job, Record


def connection(job: Job) -> dict[str, object]:
    settings: dict[str, object] = {"bootstrap.servers": ",".join(job.brokers)}
    if job.mechanism:
        settings |= {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": job.authority,
            "sasl.mechanism": job.mechanism,
            "sasl.username": job.user,
            "sasl.password": job.password,
        }
    return settings


def announce(_: Consumer, assigned: list[TopicPartition]) -> None:
    driver.print_assigned(p.partition for p in assigned)


def join(job: Job) -> Consumer:
    settings = {"group.id": job.group, "auto.offset.reset": "earliest", "enable.auto.commit": False, "heartbeat.interval.ms": 500}
    consumer = Consumer(connection(job) | settings | {"check.crcs": True})
    consumer.subscribe([job.topic], on_assign=announce)
    return consumer


def convert(m: Message) -> Record:
    if m.error():
        raise KafkaException(m.error())
    headers = {name: value.decode() for name, value in m.headers() or []}
    return Record(m.partition(), m.offset(), m.timestamp()[1], driver.decode(m.key()), driver.decode(m.value()), headers)


def poll(consumer: Consumer) -> list[Record]:
    return [convert(m) for m in consumer.consume(500, timeout=0.2)]


def send(producer: Producer, topic: str, records: list[Record], acknowledged: Callable[[Record], None]) -> None:
    def delivered(record: Record, error: Optional[KafkaError], m: Message) -> None:
        if error:
            raise KafkaException(error)
        acknowledged(replace(record, offset=m.offset()))

    for r in records:
        producer.produce(
            topic,
            driver.encode(r.value),
            driver.encode(r.key),
            partition=r.partition,
            timestamp=r.timestamp,
            headers=r.encoded_headers(),
            on_delivery=partial(delivered, r),
        )
    producer.flush()


def produce(job: Job) -> None:
    producer = Producer(connection(job) | {"enable.idempotence": True, "compression.type": job.codec, "linger.ms": 50})
    send(producer, job.topic, driver.read_records(), driver.print_record)


def consume(job: Job) -> None:
    consumer = join(job)
    while driver.input_is_open():
        if records := poll(consumer):
            for record in records:
                driver.print_record(record)
            consumer.commit(asynchronous=False)
    consumer.close()


def transact(job: Job) -> None:
    consumer = join(job)
    records: list[Record] = []
    while len(records) < job.count:
        records += poll(consumer)
    producer = Producer(connection(job) | {"transactional.id": job.group})
    producer.init_transactions()
    read = consumer.position(consumer.assignment())
    rewound = [TopicPartition(p.topic, p.partition, 0) for p in read]
    for offsets, end in (read, producer.commit_transaction), (rewound, producer.abort_transaction):
        producer.begin_transaction()
        send(producer, job.output, records, lambda _: None)
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        end()
    consumer.close()


driver.main(produce, consume, transact)
