"""Folding progress bars hides nothing else."""

import json
import re
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

SCRIPT = """
    from tqdm import tqdm
    for step in tqdm(range(30), desc="train", mininterval=0):
        if step % 3 == 0: print(f"loss {step}", flush=True)
        if step % 3 == 1: tqdm.write(f"loss {step}")
        if step % 3 == 2: print(f"loss {step}", end="", flush=True)
    for n in range(101): print(f"\\reval: {n}%|##| {n}/100 [00:01<00:01, 9it/s]")
"""


def test_lines_printed_while_a_bar_is_active_are_shown_and_found(trainer):
    job = trainer.run(SCRIPT)
    link = trainer.server.cli("ui", "--print-url").stdout.strip()

    def rows(**query):
        address = link.replace("?", f"jobs/{job.name}/lines?{urlencode(query)}&count=500&")
        with build_opener(ProxyHandler({})).open(address) as reply:
            return ["".join(text for text, _ in row[2]) for row in json.load(reply)["rows"]]

    for shown in (rows(), rows(bars="all"), rows(q="LOSS")):
        assert re.findall(r"loss (\d+)", " ".join(shown)) == [str(step) for step in range(30)]
    assert "loss 13" in rows()
    assert "| 13/30" in rows(q="13/30")[0]
    assert [len(rows(q="eval:", **how)) for how in ({}, {"bars": "all"})] == [1, 101]
