"""The episodes of one shard, in either file format, checked against the dataset's metadata."""

import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from octojax.data.rlds import tfrecord
from octojax.data.rlds.metadata import INFO, Shard
from octojax.data.rlds.tfrecord import Record
from octojax.data.storage import Folder
from octojax.errors import CorruptRecordError, OctojaxError


def damaged(path: str, episode: int, problem: str) -> CorruptRecordError:
    return CorruptRecordError(f"{path} is damaged at episode {episode}: {problem}. Download or copy this shard again.")


def episodes(folder: Folder, shard: Shard, size: int, file_format: str) -> Iterator[Record]:
    """One record for each episode that the metadata lists. Those that are damaged or absent have a `problem`."""
    path, count = folder.path(shard.file), 0
    if file_format == "array_record" and folder.remote:
        raise OctojaxError(
            f"{folder} holds ArrayRecord shards, which are compressed and can be read only from disk. "
            f"Run: octojax data download {folder} FOLDER"
        )
    with folder.open(shard.file, size) as file:
        records = tfrecord.read_records(file, size) if file_format == "tfrecord" else _array_records(path)
        for record in itertools.islice(records, shard.episodes):
            count += 1
            yield record
        if next(records, None):
            raise OctojaxError(f"{path} holds more than the {shard.episodes} episodes that {INFO} lists for it.")
    problem = f"it is truncated or mislabelled, with {count} episodes where {INFO} lists {shard.episodes}"
    yield from itertools.repeat(tfrecord.corrupt(problem), shard.episodes - count)


def _array_reader(path: str) -> Any:
    from array_record.python.array_record_module import ArrayRecordReader

    return ArrayRecordReader(path, "readahead_buffer_size:0,max_parallelism:0")


def array_record(path: str, number: int) -> bytes:
    """A record, decompressed whole. Raises RuntimeError if it is damaged."""
    with closing(_array_reader(path)) as reader:
        return reader.read([number])[0]


def _array_records(path: str) -> Iterator[Record]:
    if not (reader := _array_reader(path)).ok():
        yield tfrecord.corrupt("the file is truncated, or its ArrayRecord index is unreadable")
        return
    with closing(reader):
        for number in range(reader.num_records()):
            try:
                (data,) = reader.read([number])
            except RuntimeError:
                yield tfrecord.corrupt("its contents fail their checksum")
            else:
                yield Record(0, data, tfrecord.checksum(data))
