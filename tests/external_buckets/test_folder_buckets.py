"""A job sees a folder bucket's data whole and as it was when staged, or fails with the cause."""

import os
import threading
import time

import pytest
from support.jobs import Trainer, refusal, unique
from support.server import Server, wait_for

from trainshed.config import BucketSource, CurrentConfig, load_config
from trainshed.core.errors import UserError
from trainshed.core.workspace import Workspace
from trainshed.external_buckets.folder import SETTLED_SECONDS, SMALLEST_CACHED_BYTES, Folder
from trainshed.external_buckets.routing import RoutedStore
from trainshed.job_kinds.training.spec import to_spec
from trainshed.jobs.inputs.s3_listing import Listings
from trainshed.jobs.inputs.staging import Staging
from trainshed.store.layout import Home
from trainshed.store.store import Store

READ = """
    root = Path(os.environ["SM_CHANNEL_TRAIN"])
    report(**{str(p.relative_to(root)): p.read_text()[:9] for p in root.rglob("*") if p.is_file()})
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    path = tmp_path_factory.mktemp("folders")
    for name in ("bucket", "offered", "offered-not"):
        (path / name).mkdir()
        (path / name / "file").write_text(name[:9])
    return path


def config_for(place):
    return f'[buckets.folder]\nfolder = "{place}/bucket"\nfollow_links_into = ["{place}/offered"]\n'


@pytest.fixture(scope="module")
def trainer(place):
    server = Server(place / "home", config_for(place)).start()
    yield Trainer(server)
    server.close()


@pytest.fixture
def data(place):
    path = place / "bucket" / unique("data")
    path.mkdir()
    (path / "own").write_text("own")
    return path


def channel(trainer, data, name="train", **options):
    return trainer.channel(name, "", {"S3Uri": f"s3://folder/{data.name}/"}, **options)


def write_large(path, text):
    path.write_text(text.ljust(SMALLEST_CACHED_BYTES, "."))
    wait_for(lambda: time.time() - path.stat().st_ctime > SETTLED_SECONDS)


def test_edits_reach_the_next_job_and_not_a_running_one_in_any_mode(trainer, data):
    write_large(data / "large", "old")
    modes = ("File", "FastFile", "Pipe")
    channels = [channel(trainer, data, mode, InputMode=mode) for mode in modes]
    script = """
        import signal
        def read(*_):
            os.chdir("/opt/ml/input/data")
            paths = [f"{mode}/{name}" for mode in ("File", "FastFile") for name in ("large", "own")]
            report(seen=[Path(path).read_text().replace(".", "") for path in [*paths, "Pipe_0"]])
            Path("File/large").write_text("the job's")
            sys.exit()
        signal.signal(signal.SIGTERM, read)
        sleep_forever()
    """
    job = trainer.start(script, InputDataConfig=channels).wait_for_line()
    for name in ("large", "own"):  # in place, keeping the size and the time, as `cp -p` may
        before = (data / name).stat()
        with (data / name).open("r+") as file:
            file.write("new")
        os.utime(data / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert job.stop().reported() == {"seen": ["old", "own", "old", "own", "oldown"]}
    job = trainer.run(READ, InputDataConfig=[channel(trainer, data)])
    assert job.reported() == {"large": "new......", "own": "new"}


def test_links_are_followed_within_the_offered_folders(trainer, place, data):
    (data / "sibling").symlink_to("../file")
    (data / "far").symlink_to(place / "offered/file")
    (data / "tree").symlink_to(place / "offered")
    os.mkfifo(data / "fifo")
    job = trainer.run(READ, InputDataConfig=[channel(trainer, data)])
    expected = {"own": "own", "sibling": "bucket", "far": "offered", "tree/file": "offered"}
    assert job.reported() == expected


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../../offered-not/file", "follow_links_into"),
        ("../../offered-not", "follow_links_into"),
        ("../../offered-not/missing", "follow_links_into"),
        ("missing", "No such file"),
        ("link", "Too many levels"),
        (".", "links back"),
    ],
)
def test_a_link_that_can_not_be_followed_is_an_error_that_names_it(trainer, data, target, cause):
    (data / "link").symlink_to(target)
    listing = refusal(trainer.s3.list_objects_v2, Bucket="folder", Prefix=f"{data.name}/")
    for message in (listing, trainer.refusal(InputDataConfig=[channel(trainer, data)])):
        assert f"{data}/link" in message
        assert cause in message
        assert "offered-not" not in message
    top = trainer.s3.list_objects_v2(Bucket="folder", Delimiter="/")
    assert {"Prefix": f"{data.name}/"} in top["CommonPrefixes"]


def test_nothing_outside_the_offered_folders_can_be_read(trainer, place, data):
    (data / "file").symlink_to(place / "offered-not/file")
    (data / "tree").symlink_to(place / "offered-not")
    for key in (f"{data.name}/file", f"{data.name}/tree/file"):
        assert "out of the folder" in refusal(trainer.s3.get_object, Bucket="folder", Key=key)
        assert "out of the folder" in refusal(
            trainer.s3.list_objects_v2, Bucket="folder", Prefix=key
        )


def test_a_job_whose_copy_would_fill_the_disk_fails_before_copying(trainer, data):
    with (data / "sparse").open("wb") as file:
        file.truncate(8 * 2**40)
    channels = [channel(trainer, data, InputMode="FastFile")]
    job = trainer.run("pass", status="Failed", InputDataConfig=channels)
    assert "needs a copy of 8.0 TiB" in job.reason


def test_a_file_that_changes_between_listing_and_copying_fails_the_job(
    trainer, place, data, tmp_path
):
    home = Home(tmp_path)
    home.config.write_text(config_for(place))
    store = Store(home, lambda database: RoutedStore(database, home, CurrentConfig(home.config)))
    request = trainer.request(InputDataConfig=[channel(trainer, data)], HyperParameters=None)
    listings = Listings(store, to_spec(request, "us-east-1"))
    listings.items(listings.spec.channels[0])
    (data / "own").write_text("half of the ne")
    staging = Staging(listings, Workspace(tmp_path), threading.Event(), print)
    with pytest.raises(UserError, match="own changed while it was being read"):
        staging.stage(load_config(home.config))


def test_a_large_file_is_copied_once_and_never_kept_if_it_changes_meanwhile(data, tmp_path):
    folder = Folder("folder", BucketSource(folder=str(data)), tmp_path)
    (data / "changing").write_bytes(bytes(SMALLEST_CACHED_BYTES))
    write_large(data / "steady", "old")
    copy = folder.file(folder.find("steady"))
    assert not copy.samefile(data / "steady")
    assert folder.file(folder.find("steady"), progress=pytest.fail) == copy

    stored = folder.find("changing")
    with pytest.raises(UserError, match="changed while it was being read"):
        folder.file(stored, progress=lambda size: (data / "changing").write_text("new"))
    assert not folder.is_cached(stored)
