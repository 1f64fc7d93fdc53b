"""Drives kafka-python."""

import logging
from dataclasses import replace

from kafka import ConsumerRebalanceListener, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from kafka.producer.future import FutureRecordMetadata

import driver
from driver import Job, Record


def connection(job: Job) -> dict[str, object]:
    settings: dict[str, object] = {"bootstrap_servers": job.brokers}
    if "api_version_auto_timeout_ms" in KafkaConsumer.DEFAULT_CONFIG:
        settings["api_version_auto_timeout_ms"] = 30_000  # two seconds are too few on a busy machine
    if job.mechanism:
        settings.update(
            security_protocol="SASL_SSL",
            ssl_cafile=job.authority,
            sasl_mechanism=job.mechanism,
            sasl_plain_username=job.user,
            sasl_plain_password=job.password,
        )
    return settings


class Announcer(ConsumerRebalanceListener):
    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        pass

    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        driver.print_assigned(p.partition for p in assigned)


def join(job: Job) -> KafkaConsumer:
    settings = connection(job)
    if "isolation_level" in KafkaConsumer.DEFAULT_CONFIG:
        settings["isolation_level"] = "read_committed"
    consumer = KafkaConsumer(
        group_id=job.group, auto_offset_reset="earliest", enable_auto_commit=False, heartbeat_interval_ms=500, **settings
    )
    consumer.subscribe([job.topic], listener=Announcer())
    # A leader that lacks the topic's metadata has to join twice, and 3.0 never
    # takes up its partitions if a poll times out during the second join.
    consumer.partitions_for_topic(job.topic)
    return consumer


def convert(m: ConsumerRecord) -> Record:
    headers = {name: value.decode() for name, value in m.headers}
    return Record(m.partition, m.offset, m.timestamp, driver.decode(m.key), driver.decode(m.value), headers)


def poll(consumer: KafkaConsumer) -> list[Record]:
    return [convert(m) for messages in consumer.poll(timeout_ms=200).values() for m in messages]


def send(producer: KafkaProducer, topic: str, r: Record) -> FutureRecordMetadata:
    return producer.send(topic, driver.encode(r.value), driver.encode(r.key), r.encoded_headers(), r.partition, r.timestamp)


def produce(job: Job) -> None:
    codec = None if job.codec == "none" else job.codec
    producer = KafkaProducer(acks="all", compression_type=codec, linger_ms=50, **connection(job))
    for record, future in [(r, send(producer, job.topic, r)) for r in driver.read_records()]:
        driver.print_record(replace(record, offset=future.get().offset))
    # Closing is left to the exit: in 2.0, close() can raise if its own sender thread ends first.


def consume(job: Job) -> None:
    consumer = join(job)
    while driver.input_is_open():
        if records := poll(consumer):
            for record in records:
                driver.print_record(record)
            consumer.commit()
    consumer.close()


def transact(job: Job) -> None:
    consumer = join(job)
    records: list[Record] = []
    while len(records) < job.count:
        records += poll(consumer)
    producer = KafkaProducer(transactional_id=job.group, **connection(job))
    producer.init_transactions()
    read = {TopicPartition(job.topic, r.partition): OffsetAndMetadata(r.offset + 1) for r in records}
    rewound = dict.fromkeys(read, OffsetAndMetadata(0))
    for offsets, end in (read, producer.commit_transaction), (rewound, producer.abort_transaction):
        producer.begin_transaction()
        for future in [send(producer, job.output, r) for r in records]:
            future.get()
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        end()
    producer.close()
    consumer.close()


logging.basicConfig(level=logging.WARNING)
driver.main(produce, consume, transact)
