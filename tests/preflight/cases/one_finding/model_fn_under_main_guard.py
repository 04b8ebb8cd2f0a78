"""An endpoint imports the script, so it won't see this model_fn."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

if __name__ == "__main__":

    def model_fn(model_dir):  # finds: warning entry-point-invalid
        pass
