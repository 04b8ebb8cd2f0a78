"""Where everything lies under `$TRAINSHED_HOME`."""

import os
from pathlib import Path

import platformdirs


class Home:
    """Names the files and folders in the data folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.keys = path / "keys.json"
        self.master_key = path / "master.key"
        self.address = path / "server.json"
        self.server_lock = path / "server.lock"
        self.start_lock = path / "start.lock"
        self.server_log = path / "server.log"
        self.ray_log = path / "ray.log"
        self.database = path / "trainshed.db"
        self.objects = path / "objects"
        self.ecr = path / "ecr"
        self.logs = path / "logs"
        self.work = path / "work"
        self.node_work = path / "node-work"  # when this machine is a node of a cluster
        self.node_sockets = self.work / "node-sockets"
        self.node_log = path / "node.log"
        self.warm_pools = path / "pools"
        self.runtimes = path / "runtimes"
        self.tools = path / "tools"
        self.mlflow = path / "mlflow"  # a folder for each tracking server
        self.mlflow_ui_port = self.mlflow / "ui-port"
        self.mlflow_scratch = self.work / "mlflow"  # sockets, and trials' copies
        self.client = path / "client"
        self.memory_usage_dir = path / "ledger"
        # What jobs with no sandbox have left in the machine's /opt/ml, outside SageMaker's folders.
        self.left_in_ml_folder = path / "left-in-opt-ml"
        self.caches = path / "caches"
        self.requirements_cache = self.caches / "requirements"
        self.pip_cache = self.caches / "pip"
        self.external_bucket_cache = self.caches / "upstream"
        self.input_cache = self.caches / "inputs"
        self.hub_cache = self.caches / "hubs"
        self.compile_cache = self.caches / "compile"

    @classmethod
    def from_environment(cls) -> "Home":
        chosen = os.environ.get("TRAINSHED_HOME") or platformdirs.user_data_dir("trainshed")
        return cls(Path(chosen).expanduser().resolve())

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def job_folder(self, job_id: int) -> Path:
        return self.work / str(job_id)

    def attempt_folder(self, job_id: int, attempt: int) -> Path:
        return self.job_folder(job_id) / str(attempt)

    def pool_folder(self, job_id: int) -> Path:
        return self.warm_pools / str(job_id)
