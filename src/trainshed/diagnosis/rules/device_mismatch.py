from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import Pattern, Rule

RULE = Rule(
    Cause.DEVICE_MISMATCH,
    meaning="Tensors are on different devices.",
    fix="move the model, each batch and any tensor that you make to one device with .to(device)",
    priority=2,
    keywords=r"cuda:\d|\b(CPU|CUDA) \w* ?tensor|(on|same|another) device|torch\.cuda\.\w+Tensor"
    r"|meta (tensor|device)",
    patterns=[
        Pattern(
            r"Expected all tensors to be on the same device"
            r"|Input type \(.*(cuda|MPS).*should be the same"
            r"|Expected (object of )?(device type|backend|type) \S*(cuda|cpu"
            r"|torch\.\w+Tensor).*but (got|found)|indices should be either on cpu"
            r"|must have its parameters and buffers on device|not on the expected device"
            r"|Expected a '\w+' device type for generator|is on (CPU|device \S+?),? but expected"
            r"|Tensors must be CUDA and dense|No backend type associated with device type"
            r"|arguments are located on different GPUs|Cannot copy out of meta tensor"
            r"|different devices|must be on the original device|are not on the same device"
            r"|must be on the (current|same) device"
            r"|loaded in \S+ precision on a different device|cannot pin 'torch\.cuda",
            "tensors that meet are on different devices",
        ),
        Pattern(
            r"can't convert \S+ (device type )?tensor to numpy",
            "a tensor on the GPU was given to numpy",
            "call .detach().cpu() first",
        ),
    ],
)
