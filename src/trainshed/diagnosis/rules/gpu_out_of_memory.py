from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.helpers import amended, instance_of
from trainshed.diagnosis.rule import LIKELY, SYMPTOM, Groups, Pattern, Rule
from trainshed.util.units import format_size


def _with_card(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Adds how much memory each of the instance's GPUs has."""
    instance = instance_of(evidence)
    if not (instance and instance.gpus):
        return finding
    size = format_size(instance.gpu_memory_bytes)
    return amended(finding, f"each {instance.gpu_name} of {instance.name} has {size}")


RULE = Rule(
    Cause.GPU_OUT_OF_MEMORY,
    meaning="An accelerator's memory ran out.",
    fix="lower the batch size or sequence length, and make up for it with gradient accumulation\n"
    "or use gradient checkpointing, mixed precision, or a GPU with more memory",
    priority=4,
    refine=_with_card,
    keywords=r"(cuda|gpu|device|hbm)\W.*(out of|insufficient|not enough|free) memory"
    r"|(out of|not enough) (gpu |device )memory|out of memory(?=.*(cuda|gpu))|\bVRAM\b"
    r"|cudaMalloc|out of resources",
    patterns=[
        Pattern(
            r"(cuda|gpu)\w*\W.{0,120}\bout of memory", "the GPU ran out of memory", strength=LIKELY
        ),
        Pattern(
            r"(CUDA|HIP|MPS backend) out of memory"
            r"|CUDA (error|failure|runtime error)\W.*out of memory"
            r"|torch\.(cuda\.)?OutOfMemoryError|out_of_memory: CUDA|cudaErrorMemoryAllocation"
            r"|CUDA_ERROR_OUT_OF_MEMORY|cudaMalloc failed|Failed to CUDA calloc|Cuda failure 2 ",
            "the GPU ran out of memory",
        ),
        Pattern(
            r"^(?!.*(device:CPU|allocator (mkl)?cpu|No space left"
            r"|Too many open)).*(ResourceExhaustedError|RESOURCE[_ ]EXHAUSTED"
            r"|OOM when allocating)|Dst tensor is not initialized"
            r"|Allocator \(GPU\S+ ran out of memory",
            "the accelerator ran out of memory",
        ),
        Pattern(
            r"No executable batch size found|Memory allocation error on worker"
            r"|modules are dispatched on the CPU or the disk|Failed to allocate .* on (ND|Neuron)",
            "the model doesn't fit in the GPU's memory",
        ),
        Pattern(
            r"CU(BLAS|DNN|SPARSE)_STATUS_ALLOC_FAILED",
            "a CUDA library couldn't allocate GPU memory",
            strength=LIKELY,
        ),
        Pattern(
            r"Unable to find a valid cuDNN algorithm"
            r"|CUDNN_STATUS_(INTERNAL_ERROR|NOT_INITIALIZED)|Failed to get convolution algorithm"
            r"|CUBLAS_STATUS_NOT_INITIALIZED",
            "a CUDA library failed to start, most often for lack of GPU memory",
            strength=SYMPTOM,
        ),
    ],
)
