"""A job's metrics and resource usage, ready to be drawn."""

import math
from contextlib import suppress

from trainshed.config import Config
from trainshed.console.charts import Chart, Points, draw
from trainshed.core.errors import UserError
from trainshed.core.job import Job
from trainshed.jobs.prepare import allocation
from trainshed.store.metrics import WHOLE_JOB, Series
from trainshed.store.store import Store
from trainshed.util.units import TIB, format_size


def points_of(store: Store, job: Job, host: str, name: str) -> Points:
    """Returns a series' points, with times as seconds since the job started."""
    found = store.metrics.points(Series(job.spec.name, host, name), 0, math.inf)
    return [(max(at - (job.state.started or at), 0), value) for at, value in found]


def metric_by_report(store: Store, job: Job, name: str) -> Points:
    """Returns a metric's values, numbered from 1 in the order that they were reported.

    Time would be a poor axis: lines that are printed together share one, and jobs differ in speed.
    """
    values = (value for _, value in points_of(store, job, WHOLE_JOB, name))
    return list(enumerate(values, start=1))


def metric_chart(name: str, series: dict[str, Points]) -> Chart:
    return draw(name, series, x_shown=lambda number: f"#{number:,.0f}")


def usage_charts(store: Store, config: Config, job: Job) -> list[Chart]:
    """Draws each host's use of memory, disk, CPU and GPU against its instance type's limits."""
    charts = []
    with suppress(UserError):  # the config no longer describes its instance type
        instances = {
            h.name: allocation.instance_type(h.instance_type, config) for h in job.spec.hosts
        }
        for title, metric in _USAGE_METRICS.items():
            series = {}
            limit = 0.0
            for host, instance in instances.items():
                whole, most = {
                    "Memory": (instance.memory_bytes,) * 2,
                    "Disk": (instance.local_disk_bytes or job.spec.volume_bytes,) * 2,
                    "CPU": (1, instance.vcpus),
                    "GPU": (1, instance.gpus),
                    "GPU memory": (1, instance.gpus),
                }[title]
                percentages = points_of(store, job, host, metric)
                series[host] = [(at, whole * percent / 100) for at, percent in percentages]
                limit = max(limit, most)
            if title == "Disk" and job.spec.serving and limit >= TIB:
                limit = 0  # AWS sizes its disk to suit
            if any(series.values()):
                shown = format_size if title in ("Memory", "Disk") else "{:.1f}".format
                charts.append(draw(title + _UNITS.get(title, ""), series, shown, limit))
    return charts


_USAGE_METRICS = {
    "Memory": "MemoryUtilization",
    "Disk": "DiskUtilization",
    "CPU": "CPUUtilization",
    "GPU": "GPUUtilization",
    "GPU memory": "GPUMemoryUtilization",
}
_UNITS = {"CPU": ", in busy cores", "GPU": ", in busy GPUs", "GPU memory": ", in full GPUs"}
