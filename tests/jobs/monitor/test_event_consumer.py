import io

from trainshed.jobs.monitor.event_consumer import _read_batches
from trainshed.supervisor.event_log import whole_lines


class BeingWritten(io.RawIOBase):
    """The reader reaches the end in the middle of a line, and then finds more."""

    def __init__(self):
        self.blocks = [b"first\nsec", b"", b"ond\nthird\n"]

    def readable(self):
        return True

    def readinto(self, buffer):
        block = self.blocks.pop(0) if self.blocks else b""
        buffer[: len(block)] = block
        return len(block)


def test_a_half_written_event_and_all_after_it_wait_for_the_next_read():
    assert whole_lines(io.BufferedReader(BeingWritten())) == [b"first\n"]


def test_the_end_of_a_cluster_attempt_waits_for_its_nodes_last_events(tmp_path):
    own, node = event_logs = [tmp_path / "own", tmp_path / "node"]
    own.write_bytes(b"finished\n")
    node.write_bytes(b"last\n")
    assert _read_batches(event_logs, [0, 0]) == [[], [b"last\n"]]
    assert _read_batches(event_logs, [0, 5]) == [[b"finished\n"], []]
