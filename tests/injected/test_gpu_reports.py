"""Failures of real GPU instances that must also happen here, on the real image's packages."""

import pytest
from support.jobs import REGISTRY, UNCHECKED, Trainer

IMAGE = f"{REGISTRY}/huggingface-pytorch-training:2.1.0-transformers4.36.0-gpu-py310"
SCRIPT = """
import torch
import transformers as hf
model = hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=9, n_embd=4, n_layer=1, n_head=1))
rows = [{{"input_ids": ids, "labels": ids}} for ids in torch.randint(9, (64, 4))]
settings = hf.TrainingArguments("/tmp/run", report_to=[], {option})
hf.Trainer(model, settings, train_dataset=rows).train()
"""
pytestmark = pytest.mark.heavy


@pytest.fixture
def trainer(new_server):
    return Trainer(new_server(environment={"CUDA_VISIBLE_DEVICES": ""}))


def test_local_ranks_race_to_rename_a_checkpoint_in_transformers_4_36(trainer):
    job = trainer.run(
        SCRIPT.format(option="max_steps=1000, save_steps=1"),  # not every save races
        "Failed",
        image=IMAGE,
        ResourceConfig={"InstanceType": "ml.g5.12xlarge"},
        HyperParameters={"sagemaker_torch_distributed_enabled": "true"},
    )
    # The error depends on which file the other rank was writing.
    assert "in _save_checkpoint" in job.log(), job.log()


def test_bf16_fails_on_a_v100_and_trains_on_an_a10g(trainer):
    def run(instance_type, status):
        options = {"image": IMAGE, "ResourceConfig": {"InstanceType": instance_type}}
        return trainer.run(
            SCRIPT.format(option="max_steps=8, bf16=True"), status, **options, **UNCHECKED
        )

    assert "Your setup doesn't support bf16/gpu" in run("ml.p3.2xlarge", "Failed").log()
    run("ml.g5.2xlarge", "Completed")
