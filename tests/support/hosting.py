"""Models, endpoints and transform jobs through boto3."""

import json

from support.jobs import ENDED, PRELUDE, ROLE, tarball, unique
from support.server import wait_for

# It shouts what it is sent, after the model's own word.
SHOUT = """
def model_fn(model_dir):
    return Path(model_dir, "word").read_text()

def transform_fn(model, body, content_type, accept):
    text = body if isinstance(body, str) else bytes(body).decode()
    if "crash" in text: os._exit(3)
    if "hog" in text: held = b"x" * 2**30; time.sleep(600)
    if "bad" in text: raise ValueError("a bad record")
    if "slow" in text: time.sleep(0.3)
    return model + text.upper(), "text/plain"
"""


def create_model(trainer, script=SHOUT, word="", image="mapped", variables=None, **more):
    name = unique("model")
    archive = tarball({"word": word, "code/serve.py": PRELUDE + script})
    container = {
        "Image": image,
        "ModelDataUrl": trainer.put(f"{name}/model.tar.gz", archive),
        "Environment": {"SAGEMAKER_PROGRAM": "serve.py"} | (variables or {}),
    }
    trainer.sagemaker.create_model(
        ModelName=name, ExecutionRoleArn=ROLE, PrimaryContainer=container, **more
    )
    return name


def create_config(trainer, *models, **options):
    name, usual = unique("config"), {"InstanceType": "ml.t2.medium", "InitialInstanceCount": 1}
    variants = [
        usual | options | {"VariantName": f"v{n}", "ModelName": model}
        for n, model in enumerate(models)
    ]
    trainer.sagemaker.create_endpoint_config(EndpointConfigName=name, ProductionVariants=variants)
    return name


class Endpoint:
    def __init__(self, trainer, config, name=None):
        self.trainer, self.name = trainer, name or unique("endpoint")
        trainer.sagemaker.create_endpoint(EndpointName=self.name, EndpointConfigName=config)

    def describe(self):
        return self.trainer.sagemaker.describe_endpoint(EndpointName=self.name)

    def wait(self, status="InService"):
        wait_for(lambda: self.describe()["EndpointStatus"] not in ("Creating", "Updating"), 3600)
        assert self.describe()["EndpointStatus"] == status, self.cli("logs")
        return self

    def invoke(self, body, **options):
        runtime = self.trainer.server.client("sagemaker-runtime")
        options = {"ContentType": "text/csv"} | options
        return runtime.invoke_endpoint(EndpointName=self.name, Body=body, **options)["Body"].read()

    def update(self, config):
        self.trainer.sagemaker.update_endpoint(EndpointName=self.name, EndpointConfigName=config)
        return self

    def delete(self):
        self.trainer.sagemaker.delete_endpoint(EndpointName=self.name)

    def statuses(self):
        """Of its jobs, the newest first."""
        return [
            each["status"]
            for each in json.loads(self.cli("ls", "--json"))
            if each["kind"] == "endpoint"
        ]

    def cli(self, command, *words):
        return self.trainer.server.cli(command, self.name, *words).stdout


def await_job(trainer, kind, name, status):
    def describe():
        call = getattr(trainer.sagemaker, f"describe_{kind.lower()}_job")
        return call(**{f"{kind}JobName": name})

    wait_for(lambda: describe()[f"{kind}JobStatus"] in ENDED, 3600)
    assert describe()[f"{kind}JobStatus"] == status, trainer.server.cli("logs", name).stdout
    return describe()
