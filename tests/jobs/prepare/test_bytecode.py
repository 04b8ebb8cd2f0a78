import shutil

import pytest
from support.jobs import Trainer
from support.server import copy_source


@pytest.mark.one_machine
def test_the_code_that_jobs_import_from_us_gets_bytecode(new_server, tmp_path):
    copy_source(tmp_path)
    shutil.rmtree(tmp_path / "src/trainshed/injected/__pycache__")
    trainer = Trainer(new_server(environment={"PYTHONPATH": str(tmp_path / "src")}))
    script = """
        import sitecustomize
        while not os.path.exists(sitecustomize.__cached__): time.sleep(0.05)
        report(writable=os.access(sitecustomize.__cached__, os.W_OK))
    """
    job = trainer.run(script, StoppingCondition={"MaxRuntimeInSeconds": 120})
    assert job.reported() == {"writable": False}
