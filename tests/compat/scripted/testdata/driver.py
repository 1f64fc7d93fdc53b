"""What the Python drivers share. ../doc.go describes the jobs."""

import json
import select
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Optional


@dataclass
class Job:
    command: str
    brokers: list[str]
    topic: str
    group: str
    codec: str
    output: str
    count: int
    authority: str
    mechanism: str
    user: str
    password: str


@dataclass
class Record:
    partition: int
    offset: int
    timestamp: int
    key: Optional[str]
    value: Optional[str]
    headers: dict[str, str]

    def encoded_headers(self) -> list[tuple[str, bytes]]:
        return [(name, value.encode()) for name, value in self.headers.items()]


def encode(text: Optional[str]) -> Optional[bytes]:
    return None if text is None else text.encode()


def decode(data: Optional[bytes]) -> Optional[str]:
    return None if data is None else data.decode()


def read_records() -> list[Record]:
    return [Record(**fields) for fields in json.load(sys.stdin.buffer)]


def input_is_open() -> bool:
    return not select.select([sys.stdin], [], [], 0)[0]


def print_record(record: Record) -> None:
    print(json.dumps({"record": asdict(record)}), flush=True)


def print_assigned(partitions: Iterable[int]) -> None:
    print(json.dumps({"assigned": sorted(partitions)}), flush=True)


def main(*commands: Callable[[Job], None]) -> None:
    job = Job(**json.loads(sys.argv[1]))
    {command.__name__: command for command in commands}[job.command](job)
