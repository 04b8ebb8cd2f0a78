from support.server import wait_for


def test_tensorboard_logs_reach_s3_while_still_open(trainer):
    script = (
        "file = open('/opt/ml/output/tensorboard/events', 'w'); print(1, file=file, flush=True)"
    )
    config = {"S3OutputPath": trainer.uri("boards")}
    job = trainer.start(f"{script}\nsleep_forever()", TensorBoardOutputConfig=config)
    key = f"boards/{job.name}/tensorboard-output/events"
    wait_for(lambda: trainer.keys(key) and trainer.get(key) == b"1\n")
    job.stop()
