"""Takes a share of a job's channels: whole files where there are many, else leading lines."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from posixpath import basename, dirname, splitext
from typing import BinaryIO, TypeVar

from msgspec import structs

from trainshed.core.spec import REMOTE_FUNCTION_CHANNEL, SampleRun
from trainshed.jobs.inputs.channels import Item
from trainshed.store.objects.blobs import read_blocks
from trainshed.store.objects.types import ObjectFile
from trainshed.util.units import MIB, format_size

MANY_FILES = 40
FEWEST_FILES = 8
FEWEST_LINES = 200
_TABLES = (".csv", ".tsv")
_LINES = (*_TABLES, ".jsonl", ".ndjson", ".json", ".txt", ".libsvm", ".data", "")
_NOT_DATA = ("code", "sm_drivers", REMOTE_FUNCTION_CHANNEL, "sm_rf_user_ws")
_WEIGHTS = (".safetensors", ".ckpt")
_WORD_LISTS = ("vocab.txt", "merges.txt", "classes.txt", "vocab.json")
_MODEL_FILES = (*_WEIGHTS, ".bin", ".pt", ".pth", ".h5")
_MODEL_MARKS = ("tokenizer_config.json", "adapter_config.json", "saved_model.pb")

T = TypeVar("T")
Open = Callable[[ObjectFile], BinaryIO]

# Each of a forecast's runs would count them again. A changed object is another ObjectFile.
_line_counts: dict[ObjectFile, int] = {}


class Sampler:
    """Cuts a job's channels down to the share that a forecast's sample run reads.

    Code and models stay whole. So does data that can be cut neither by files nor by lines.
    """

    def __init__(self, channels: Mapping[str, Sequence[Item]], open_: Open) -> None:
        self._channels = channels
        self._open = open_
        self._series: dict[str, list[list[list[Item]]]] = defaultdict(list)  # of units of files
        self._by_lines: dict[str, list[Item]] = defaultdict(list)
        self._uncut: list[Item] = []
        data = {name: _data(items) for name, items in channels.items() if name not in _NOT_DATA}
        # Small files beside large ones are usually look-up tables, which must stay whole.
        least = min(MIB, sum(item.size for items in data.values() for item in items) // 100)
        for name, items in data.items():
            kinds: dict[str, list[Item]] = defaultdict(list)
            for item in items:
                kinds[splitext(item.path)[1].lower()].append(item)
            many = [item for files in kinds.values() if len(files) >= MANY_FILES for item in files]
            self._series[name] += [_paired(many)] if many else []
            for suffix, files in kinds.items():
                if len(files) < MANY_FILES:
                    self._sort_out(name, suffix, files, least)
        units = (unit for each in self._series.values() for series in each for unit in series)
        self.total_bytes = sum(i.size for unit in (*units, *self._by_lines.values()) for i in unit)

    def problem(self) -> str | None:
        """Says why the job's data can't be sampled, if most of it can't be cut."""
        if self.total_bytes > sum(item.size for item in self._uncut):
            return None
        if not self._uncut:
            return "the job has no data in a channel from S3"
        largest = max(self._uncut, key=lambda item: item.size)
        return (
            f"{largest.path} ({format_size(largest.size)}) can't be cut. That takes CSV, JSON "
            f"Lines or text of {FEWEST_LINES} lines or more, or {FEWEST_FILES} files of a kind"
        )

    def share_taken(self, sample_run: SampleRun) -> float:
        """Returns the fraction of the bytes that can be cut which the run really gets."""
        taken = (item for name in self._channels for item in self._taken(name, sample_run).values())
        return sum(item.size for item in taken if item) / self.total_bytes

    def take(self, channel: str, sample_run: SampleRun) -> list[Item]:
        """Returns the channel's items for one sample run."""
        taken = self._taken(channel, sample_run)
        kept = [item for each in self._channels[channel] if (item := taken.get(id(each), each))]
        paths = {item.path for item in kept}
        return [self._with_shards_of(item, paths) for item in kept]

    def _sort_out(self, channel: str, suffix: str, files: list[Item], least: int) -> None:
        """Decides whether a few files of one type are cut by lines, by files or not at all."""
        texts = [item for item in files if suffix in _LINES and item.size >= least]
        long = [item for item in texts if self._has_many_lines(item, suffix)]
        if long or len(files) < FEWEST_FILES:
            self._by_lines[channel] += long
            self._uncut += [item for item in files if item not in long]
        else:
            self._series[channel].append([[item] for item in files])

    def _taken(self, channel: str, sample_run: SampleRun) -> dict[int, Item | None]:
        """Returns what is left of each item that can be cut, by the item's id."""
        taken: dict[int, Item | None] = {}
        for units in self._series[channel]:
            taken |= {id(item): None for unit in units for item in unit}
            largest = _spread(
                units, max(sample_run.steps, int(len(units) * sample_run.largest_share + 1e-9))
            )
            chosen = _spread(largest, len(largest) * sample_run.step // sample_run.steps)
            taken |= {id(item): item for unit in chosen for item in unit}
        for item in self._by_lines[channel]:
            stored = _stored(item)
            most = int(stored.size * sample_run.share)
            if sum(map(len, self._by_lines.values())) > 1:  # X.csv and y.csv must keep equal rows
                most = self._end_of_share_of_lines(stored, sample_run.share)
            length = self._record_boundary(stored, most)
            taken[id(item)] = Item(item.path, (structs.replace(stored, size=length, whole=False),))
        return taken

    def _has_many_lines(self, item: Item, suffix: str) -> bool:
        with self._open(_stored(item)) as file:
            head = file.read(MIB)
        lines = head.count(b"\n")
        if b"\0" in head or not lines or lines * item.size / len(head) < FEWEST_LINES:
            return False
        if suffix != ".json":
            return True
        with suppress(ValueError, RecursionError):  # one large document isn't JSON Lines
            return isinstance(json.loads(head.lstrip().partition(b"\n")[0]), dict | list)
        return False

    def _end_of_share_of_lines(self, stored: ObjectFile, share: float) -> int:
        with self._open(stored) as file:
            if stored not in _line_counts:
                blocks = read_blocks(file, 0, stored.size)
                _line_counts[stored] = sum(block.count(b"\n") for block in blocks)
            left, position = int(_line_counts[stored] * share), 0
            for block in read_blocks(file, 0, stored.size):
                if (lines := block.count(b"\n")) >= left:
                    return position + len(block) - len(block.split(b"\n", left)[-1])
                left, position = left - lines, position + len(block)
        return position

    def _record_boundary(self, stored: ObjectFile, most: int) -> int:
        """Finds the last end of a line within `most` bytes, and outside a table's quotes."""
        quote = b'"' if stored.key.lower().endswith(_TABLES) else b"\0"
        quotes, last = 0, b""
        with self._open(stored) as file:
            for block in read_blocks(file, 0, most):
                quotes, last = quotes + block.count(quote), last[-MIB:] + block
        ends, position = [], len(last)
        while (newline := last.rfind(b"\n", 0, position)) >= 0:
            quotes, position = quotes - last.count(quote, newline, position), newline
            ends.append(most - len(last) + newline + 1)
            if quotes % 2 == 0:
                return ends[-1]
        return ends[0] if ends else 0  # a stray quote, as in 5"

    def _with_shards_of(self, item: Item, paths: set[str]) -> Item:
        """Drops the missing shards from the state.json of a saved Hugging Face dataset."""
        if basename(item.path) != "state.json" or item.size > MIB:
            return item
        folder = item.path.removesuffix("state.json")
        with self._open(_stored(item)) as file, suppress(ValueError, KeyError, TypeError):
            state = json.load(file)
            shards = [each for each in state["_data_files"] if folder + each["filename"] in paths]
            return Item(item.path, (json.dumps(state | {"_data_files": shards}),))
        return item


def _data(items: Sequence[Item]) -> list[Item]:
    """Returns the items that aren't part of a saved model or a vocabulary."""

    def folders_with(*endings: str) -> set[str]:
        return {dirname(item.path) for item in items if item.path.endswith(endings)}

    models = folders_with(*_MODEL_MARKS) | folders_with("config.json") & folders_with(*_MODEL_FILES)
    whole = (*_WEIGHTS, *_WORD_LISTS)
    return [i for i in items if dirname(i.path) not in models and not i.path.endswith(whole)]


def _paired(files: list[Item]) -> list[list[Item]]:
    """Groups files of one stem, such as an image and its mask or its labels."""
    units: dict[str, list[Item]] = defaultdict(list)
    for item in files:
        units[splitext(basename(item.path))[0]].append(item)
    paired = len(units) >= MANY_FILES and max(map(len, units.values())) <= 4
    return [*units.values()] if paired else [[item] for item in files]


def _spread(things: Sequence[T], count: int) -> list[T]:
    """Picks things at even intervals, so that each folder or class keeps its share."""
    return [things[index * len(things) // count] for index in range(count)]


def _stored(item: Item) -> ObjectFile:
    return next(part for part in item.parts if not isinstance(part, str))
