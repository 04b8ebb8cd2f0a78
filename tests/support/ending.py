"""Jobs and archives that would take hours, or that nest deeper than Python may recurse."""

import gzip
import tarfile

from support.server import wait_for

DEPTH = 1500
# Packing this takes hours, and it takes no disk space.
HUGE_MODEL = """
with open("/opt/ml/model/huge", "wb") as huge:
    huge.write(b"start"); huge.seek(2**40); huge.write(b"end"); huge.truncate(2**41)
"""
NEST = f"""
def nest(folder, name):
    os.chdir(folder)
    for _ in range({DEPTH}): os.mkdir(name); os.chdir(name)
    with open("leaf", "w") as leaf: leaf.write("deep")
    os.chdir("/")
"""


def await_uploading(job):
    wait_for(lambda: job.describe()["SecondaryStatus"] == "Uploading")
    return job


def kept_files(server, job, name):
    """Finds a file in /opt/ml/model on the disks that the server keeps for a job."""
    plans = server.home.glob("work/[0-9]*/*/plan.json")
    folders = [plan.parent for plan in plans if job.name in plan.read_text()]
    return [file for each in folders for file in each.glob(f"hosts/*/root/opt/ml/model/{name}")]


def repeated_member(name, size, times):
    """Makes a .tar.gz quickly: gzip streams may be joined, so one piece serves for all."""
    header = tarfile.TarInfo(name)
    header.size = size
    each = max(1, 2**22 // (512 + size))
    piece = gzip.compress((header.tobuf() + bytes(size)) * each)
    return piece * -(-times // each) + gzip.compress(bytes(1024))
