"""A file for each topic. They are listed in the order in which a job would meet their failures."""

from trainshed.preflight.checks import (
    arguments,
    checkpoints,
    devices,
    distribution,
    entry_point,
    inputs,
    internet,
    memory,
    modules,
    private_files,
    requirements,
    versions,
    xla,
)

CHECKS = [
    module.check
    for module in (
        *(entry_point, requirements, modules, arguments, inputs, internet, versions, xla),
        *(distribution, devices, memory, checkpoints, private_files),
    )
]
