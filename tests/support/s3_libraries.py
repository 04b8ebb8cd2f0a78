"""Run with a bucket's name, in any Python: each library there writes and reads an s3:// URI."""

import importlib.util
import os
import sys
import traceback

ROOT = f"s3://{sys.argv[1]}"


def frame():
    return __import__("pandas").DataFrame({"a": [1, 2]})


def boto3():
    import boto3

    bucket = boto3.resource("s3").Bucket(sys.argv[1])
    bucket.put_object(Key="plain", Body=b"x")
    assert bucket.Object("plain").get()["Body"].read() == b"x"
    named = boto3.client("sts", endpoint_url="https://sts.us-east-1.amazonaws.com")
    assert named.get_caller_identity()["Account"] == "123456789012"


def s3fs():
    import s3fs

    files = s3fs.S3FileSystem()
    with files.open(f"{ROOT}/fs/big", "wb", block_size=5 * 2**20) as file:
        for _ in range(11):
            file.write(bytes(2**20))
    files.copy(f"{ROOT}/fs/big", f"{ROOT}/fs/a copy")
    assert files.du(f"{ROOT}/fs") == 22 * 2**20
    files.rm(f"{ROOT}/fs", recursive=True)


def pandas():
    import pandas

    frame().to_csv(f"{ROOT}/a.csv", index=False)
    assert pandas.read_csv(f"{ROOT}/a.csv").equals(frame())
    frame().to_parquet(f"{ROOT}/a.parquet")
    assert pandas.read_parquet(f"{ROOT}/a.parquet").equals(frame())


def pyarrow():
    import pickle

    import pyarrow.dataset
    import pyarrow.fs
    import pyarrow.parquet

    table = pyarrow.table({"a": [1, 2]})
    pyarrow.parquet.write_table(table, f"{ROOT}/arrow/a.parquet")
    assert pyarrow.parquet.read_table(f"{ROOT}/arrow/a.parquet").equals(table)
    assert pyarrow.dataset.dataset(f"{ROOT}/arrow").to_table().num_rows == 2
    found, path = pyarrow.fs.FileSystem.from_uri(f"{ROOT}/arrow/a.parquet")
    for files in (found, pyarrow.fs.S3FileSystem(region="us-east-1")):
        assert isinstance(files, pyarrow.fs.S3FileSystem)
        assert pickle.loads(pickle.dumps(files)).get_file_info(path).size > 0
    if hasattr(pyarrow.fs, "resolve_s3_region"):
        assert pyarrow.fs.resolve_s3_region(sys.argv[1]) == "us-east-1"


def datasets():
    import datasets

    old = datasets.__version__.startswith("1.")
    options = {"fs": __import__("datasets.filesystems").filesystems.S3FileSystem()} if old else {}
    datasets.Dataset.from_dict({"a": [1, 2]}).save_to_disk(f"{ROOT}/set", **options)
    assert list(datasets.load_from_disk(f"{ROOT}/set", **options)["a"]) == [1, 2]


def awswrangler():
    import awswrangler

    awswrangler.s3.to_parquet(frame(), f"{ROOT}/wrangled/", dataset=True, mode="overwrite")
    assert list(awswrangler.s3.read_parquet(f"{ROOT}/wrangled/", dataset=True)["a"]) == [1, 2]
    awswrangler.s3.to_csv(frame(), f"{ROOT}/w.csv", index=False)
    assert awswrangler.s3.read_csv(f"{ROOT}/w.csv").equals(frame())


def polars():
    import polars

    polars.DataFrame({"a": [1, 2]}).write_parquet(f"{ROOT}/p.parquet")
    assert polars.scan_parquet(f"{ROOT}/p.parquet").collect()["a"].to_list() == [1, 2]


def tensorflow():
    import tensorflow as tf

    if "TRAINING_JOB_NAME" not in os.environ:
        __import__("tensorflow_io")
    checkpoint = tf.train.Checkpoint(v=tf.Variable(3.0))
    saved = checkpoint.save(f"{ROOT}/tf/checkpoint")
    assert tf.train.latest_checkpoint(f"{ROOT}/tf") == saved
    tf.saved_model.save(checkpoint, f"{ROOT}/tf/1")
    assert tf.saved_model.load(f"{ROOT}/tf/1").v.numpy() == 3
    __import__("tensorflow_io")  # as scripts do, and it must do no harm
    assert "saved_model.pb" in tf.io.gfile.listdir(f"{ROOT}/tf/1")


for library in sys.argv[2:]:
    if importlib.util.find_spec(library):
        try:
            globals()[library]()
            print(library, "works", flush=True)
        except Exception:
            print(library, "fails:", traceback.format_exc()[-900:], flush=True)
