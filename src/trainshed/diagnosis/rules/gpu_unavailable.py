from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.helpers import amended, instance_of
from trainshed.diagnosis.rule import Groups, Pattern, Rule


def _ours(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Says whether it is the instance type or only this machine that has no GPU."""
    instance = instance_of(evidence)
    if instance is None:
        return finding
    if not instance.gpus:
        return amended(finding, f"{instance.name} has no GPU")
    if evidence.local and evidence.settings.gpus == 0:
        cause = f"{instance.name} has a GPU on AWS, and this machine gave the job none"
        fix = "guard that code with torch.cuda.is_available(), or run on a machine with a GPU"
        return amended(finding, cause, fix=fix, only_here=True)
    return finding


RULE = Rule(
    Cause.GPU_UNAVAILABLE,
    meaning="The code needs a GPU, or a driver or build that fits it.",
    fix="use a GPU instance type, or choose the device with torch.cuda.is_available()",
    priority=2,
    refine=_ours,
    keywords=r"\bGPUs?\b|compute capability|\bsm_?\d\d|is_sm\d|capability|Ampere|Turing|\bdriver\b"
    r"|no operator found|CUDA_HOME|cuda (version|runtime|extension|devices?)|nvidia"
    r"|not built with|bfloat16.{0,40}not supported",
    library_paths=(
        r"flash_attn/|xformers/|bitsandbytes/(cextension|cuda_setup)|torch/cuda/__init__|pynvml"
    ),
    patterns=[
        Pattern(
            r"(use|requires?|needs?) a GPU instance|only supports? GPU|Unsupported number of GPUs",
            "the algorithm needs a GPU instance",
        ),
        Pattern(
            r"not compiled with CUDA|Found no NVIDIA driver"
            r"|No (CUDA )?GPUs? (are |is |was )?(available|found|visible)|no CUDA-capable device"
            r"|deserialize object on (a )?CUDA device|compiled without CUDA"
            r"|libcuda\.so\S*: cannot open"
            r"|only supported with GPUs|doesn't have NCCL|No supported gpu backend"
            r"|CUDAAccelerator.*(can ?not|not available)|requested gpu"
            r"|XGBoost version not compiled with GPU|No visible GPU|Must have at least one device"
            r"|GPU is required|CUDA (is|was) (required|not (available|detected))"
            r"|requires? (a )?(CUDA|GPU)|without ATen_cuda|has no attribute '_cuda_\w+"
            r"|Cannot assign a device for operation|only supports NHWC on device type CPU"
            r"|arguments from the 'CUDA' backend|GPU Tree Learner was not enabled"
            r"|CUDA Setup failed",
            "the code asks for a GPU, and the job has none that it can use",
            raised_only=True,
            wins_ties=True,
        ),
        Pattern(
            r"can only be used on (CUDA|GPU)|16\W but it is not supported on"
            r"|not implemented for 'Half'"
            r"|(fp16|bf16).*requires a GPU|doesn't support bf16|does not support bfloat16"
            r"|(requires?|only supports?) Ampere|--tf32 requires",
            "the precision or kernel that was asked for needs a GPU, or a newer one",
            "turn fp16 and bf16 off, or use a GPU type that has them (g5 or p4 for bf16)",
        ),
        Pattern(
            r"driver (version )?is (insufficient|too old)|driver on your system is too old"
            r"|no kernel image is available|is not compatible with the current PyTorch"
            r"|unsupported display driver|forward compatibility was attempted"
            r"|Driver/library version mismatch"
            r"|(ImportError|OSError): lib(cu|nv|nccl)\S+ cannot open"
            r"|CUDA driver initialization failed|unsupported toolchain|system not yet initialized"
            r"|uncorrectable ECC",
            "the installed build doesn't fit this GPU or its driver",
            "keep the image's own torch (drop it from requirements.txt), or choose an image and "
            "instance type of one generation",
            raised_only=True,
            wins_ties=True,
        ),
    ],
)
