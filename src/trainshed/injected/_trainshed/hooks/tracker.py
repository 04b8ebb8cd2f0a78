"""Sends the metrics of smexperiments' Tracker to the job's trial component.

In a training job it only writes them to a file, which on AWS an agent collects.
"""

import functools
import json
import os
import sys
from typing import Any


def adjust(module: Any) -> None:
    """Has the Tracker's file writer send each metric to the server instead."""

    def log_metric(writer: Any, *args: Any, **kwargs: Any) -> None:
        point = module._RawMetricData(*args, **kwargs).to_record()
        _put({("Step" if key == "IterationNumber" else key): point[key] for key in point})

    module.SageMakerFileMetricsWriter.log_metric = log_metric


def _put(point: Any) -> None:
    """Sends one metric to BatchPutMetrics, and prints a warning if that fails."""
    # Signed here, because the botocore of old images doesn't know this service.
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.exceptions import BotoCoreError

    name = os.environ["TRAINING_JOB_NAME"] + "-aws-training-job"
    body = json.dumps({"TrialComponentName": name, "MetricData": [point]})
    request = AWSRequest("POST", os.environ["AWS_ENDPOINT_URL"] + "/BatchPutMetrics", data=body)
    keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    SigV4Auth(keys, "sagemaker", os.environ["AWS_REGION"]).add_auth(request)
    try:
        reply = _connections(os.getpid()).send(request.prepare())
        problem = reply.text if reply.status_code != 200 else None
    except BotoCoreError as error:  # on AWS, a lost metric never ends a job
        problem = str(error)
    if problem:
        print(f"[trainshed] {point['MetricName']} wasn't recorded: {problem}", file=sys.stderr)


@functools.lru_cache(maxsize=None)
def _connections(process: int) -> Any:
    """Returns this process's connection pool, which a forked child mustn't share."""
    from botocore.httpsession import URLLib3Session

    return URLLib3Session()
