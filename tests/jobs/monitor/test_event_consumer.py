import io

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
