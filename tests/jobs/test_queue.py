from trainshed.config import Limits
from trainshed.core.plan import Gpu
from trainshed.jobs.queue import Queue


def test_a_gpu_goes_to_one_job_at_a_time_and_holds_up_no_cpu_job():
    gpus = [Gpu(f"GPU-{number}", number, "card") for number in range(3)]
    queue = Queue(gpus, default_max_jobs=9)
    for job, wanted in enumerate([2, 2, 1, 0]):
        queue.join(job, None, wanted, Limits())
    assert [queue.wait(job, deadline=0) for job in range(4)] == [gpus[:2], None, None, []]
    queue.leave(0)
    assert [queue.wait(job, deadline=0) for job in (1, 2)] == [gpus[:2], gpus[2:]]
