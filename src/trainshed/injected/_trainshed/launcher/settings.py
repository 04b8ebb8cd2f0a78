"""Defines what a supervisor tells a host's launcher, in a JSON file."""

import json


class LauncherSettings:
    """Holds the launcher's settings. The attributes' names are the file's keys.

    It is a plain class because Python 3.6 has no dataclasses, and `typing` is slow to import.
    """

    def __init__(
        self,
        *,
        base: str,
        closed_folder: "str | None",
        command: "list[str] | None",
        image: "dict[str, str] | None",
        environment: "dict[str, str]",
        framework: "str | None",
        cpus: int,
        gpus: int,
        requirements_installed: bool,
        requirements_only: bool,
        idle: bool,
        sandboxed: bool,
        runs_sdk_drivers: bool,
        serves: bool,
    ) -> None:
        self.base = base  # /opt/ml, or the folder in its place when there is no sandbox
        self.closed_folder = closed_folder  # a folder of the machine's that the job may not use
        self.command = command  # run in place of the training toolkit or the model server
        self.image = image  # a real image's "root", and its working "folder"
        self.environment = environment  # the job's variables
        self.framework = framework
        self.cpus = cpus
        self.gpus = gpus
        self.requirements_installed = requirements_installed  # a cached layer provides them
        self.requirements_only = requirements_only  # install them, and run no program
        self.idle = idle  # set the host up for `trainshed shell`, and run no program
        self.sandboxed = sandboxed
        self.runs_sdk_drivers = runs_sdk_drivers  # the command starts SDK v3's drivers
        self.serves = serves  # run a model server, for an endpoint or a transform job

    @classmethod
    def read(cls, path: str) -> "LauncherSettings":
        with open(path) as file:
            return cls(**json.load(file))

    def to_json(self) -> str:
        return json.dumps(vars(self))
