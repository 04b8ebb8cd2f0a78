"""The constructor's argument overrides the default that would reach the import."""

import dataclasses


@dataclasses.dataclass
class Config:
    fast: bool = True


if Config(False).fast:
    import absent
