"""A training script that saves checkpoints in one of several common ways, for ever.

Every file's content names its step, so a reader can tell a whole, consistent set from a torn one.
It prints each step once that step's save is complete.
"""

import argparse
import io
import os
import random
import shutil
import signal
import sys
import time
import zipfile

WEIGHTS_BYTES = 20_000


def weights(step):
    return f"{step:08d}".encode() * (WEIGHTS_BYTES // 8)


def state(step):
    return f"step {step}\n".encode()


def torch_file(step):
    """Has the layout of torch.save's files."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in [("data.pkl", b"N."), ("data/0", weights(step)), ("version", b"3")]:
            archive.writestr(zipfile.ZipInfo(f"model/{name}"), content)
    return buffer.getvalue()


def write(path, content):
    """Writes in pieces, and pauses before and between them, as a large save does."""
    time.sleep(random.uniform(0, 0.05))
    with open(path, "wb") as file:
        middle = len(content) // 2
        file.write(content[:middle])
        file.flush()
        time.sleep(random.uniform(0, 0.08))
        file.write(content[middle:])


def write_folder(name, step):
    os.mkdir(name)
    write(f"{name}/config.json", b'{"layers": 2}')
    write(f"{name}/model.bin", weights(step))
    write(f"{name}/state.txt", state(step))


def in_place(step):
    write("model.bin", weights(step))
    write("state.txt", state(step))


def in_place_torch(step):
    write("state.txt", state(step))
    write("model.pt", torch_file(step))


def renamed(step):
    for name, content in [("model.bin", weights(step)), ("state.txt", state(step))]:
        write(f"{name}.tmp", content)
        os.replace(f"{name}.tmp", name)


def rotated_folders(step):
    write_folder(f"checkpoint-{step}", step)
    shutil.rmtree(f"checkpoint-{step - 1}")


def deleted_first(step):
    shutil.rmtree(f"checkpoint-{step - 1}")
    write_folder(f"checkpoint-{step}", step)


def renamed_folders(step):
    write_folder(f"tmp-checkpoint-{step}", step)
    os.rename(f"tmp-checkpoint-{step}", f"checkpoint-{step}")
    shutil.rmtree(f"checkpoint-{step - 1}")


def numbered_files(step):
    write(f"model_{step}.bin", weights(step))
    write(f"state_{step}.txt", state(step))
    os.remove(f"model_{step - 1}.bin")
    os.remove(f"state_{step - 1}.txt")


def _folder(step):
    files = {"config.json": b'{"layers": 2}', "model.bin": weights(step), "state.txt": state(step)}
    return {f"checkpoint-{step}/{name}": content for name, content in files.items()}


# For each way of saving, the files of one whole checkpoint.
WHOLE = {
    in_place: lambda step: {"model.bin": weights(step), "state.txt": state(step)},
    in_place_torch: lambda step: {"model.pt": torch_file(step), "state.txt": state(step)},
    renamed: lambda step: {"model.bin": weights(step), "state.txt": state(step)},
    rotated_folders: _folder,
    deleted_first: _folder,
    renamed_folders: _folder,
    numbered_files: lambda step: {
        f"model_{step}.bin": weights(step),
        f"state_{step}.txt": state(step),
    },
}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--pattern")
    parser.add_argument("--ending", choices=["signal", "handler", "exception", "abort"])
    parser.add_argument("--seed", type=int)
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    os.chdir("/opt/ml/checkpoints")
    if arguments.ending == "handler":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if arguments.ending in ("exception", "abort"):
        end = os.abort if arguments.ending == "abort" else lambda: 1 / 0
        signal.signal(signal.SIGALRM, lambda *_: end())
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.05, 2))
    with open("train.log", "a") as log:
        print("ready", flush=True)
        for step in range(1, 1_000_000):
            print("step", step, file=log, flush=True)
            globals()[arguments.pattern](step)
            print("saved", step, flush=True)
            time.sleep(0.4)


if __name__ == "__main__":
    main()
