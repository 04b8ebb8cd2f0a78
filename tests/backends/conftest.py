import pytest
from support.cluster import await_nodes, ray_cluster
from support.jobs import Trainer

# A worker holds one host of the usual type, or the second of these beside either.
CONFIG = """
[instance_types."ml.c5.2xlarge"]
vcpus = 1
memory = "5GiB"

[instance_types."ml.c5.xlarge"]
vcpus = 1
memory = "2GiB"

[cluster]
node_timeout_seconds = 8
cache = "3MB"
"""


@pytest.fixture(scope="package")
def cluster():
    """Stops after this package's tests, since Ray keeps a processor busy even when it is idle."""
    with ray_cluster() as started:
        yield started


@pytest.fixture(scope="package")
def make_server(cluster):
    return lambda config="", **options: cluster.server(CONFIG + config, **options)


@pytest.fixture(scope="package")
def server(make_server):
    started = make_server().start()
    yield started
    started.close()


@pytest.fixture
def trainer(cluster, server):
    cluster.restore()
    yield Trainer(await_nodes(server, len(cluster.workers)))
    server.stop_jobs()
