"""The XLA launcher calls _mp_fn, which the script lacks."""

# /// job
# image = "huggingface-pytorch-trcomp-training:1.11.0-transformers4.21.1-gpu-py38"
# instance_type = "ml.p3.2xlarge"
# hyperparameters = { sagemaker_pytorch_xla_multi_worker_enabled = "true" }
# ///


def main():
    pass


if __name__ == "__main__":  # finds: error xla-misconfigured
    main()
