from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule

RULE = Rule(
    Cause.XLA_MISCONFIGURED,
    meaning="XLA or the Training Compiler isn't set up for this program.",
    fix="launch with distribution={'pytorchxla': {'enabled': True}}, keep tensor shapes fixed, or "
    "train without the compiler",
    priority=2,
    keywords=r"(?<![a-z])XLA|\bXRT|\bPJRT|\bHLO\b|neuron|\bNEFF\b|\bTPU|training compiler",
    library_paths=r"torch_xla/|neuronx|/jax/",
    patterns=[
        Pattern(
            r"compiler/xla\S+ ?: Check failed.*(Unknown device|Not found|Invalid argument)",
            "XLA couldn't compile or run the program",
            wins_ties=True,
        ),
        Pattern(
            r"module '(?P<name>[\w.]+)' has no attribute '_mp_fn'",
            "{name} has no _mp_fn for xla_spawn to call",
            "add to the training script:\ndef _mp_fn(index):\n    main()",
        ),
        Pattern(
            r"Missing XLA configuration|PJRT_DEVICE is not set|XRT_\w+.*(not set|missing)"
            r"|Unknown PJRT_DEVICE",
            "XLA wasn't told which devices to use",
            "set GPU_NUM_DEVICES to the number of GPUs, or launch with "
            "distribution={{'pytorchxla': {{'enabled': True}}}}",
        ),
        Pattern(
            r"neuronx?-cc.*(fail|error|return)|RunNeuronCCImpl|\[NCC_\w+\]"
            r"|Failed compilation with|NRT.*(nrt_init|not available)|NeuronCore\(s\) not available",
            "the Neuron compiler or runtime couldn't take this model",
            "use an architecture and SDK release that Neuron supports, or a GPU instance",
        ),
        Pattern(
            r"libdevice (not found|is required)|JIT compilation failed"
            r"|unsupported operations when trying to compile|XLA compilation requires"
            r"|must be a compile-time constant|XLA_[CG]PU_JIT"
            r"|Cannot replicate if number of devices|Runtime is already initialized"
            r"|not an XLA tensor|(torch_xla|xla_client|compiler/xla)\S+ ?: Check failed"
            r"|XlaRuntimeError|Training Compiler.*(not supported|unsupported|only)"
            r"|Failed to connect to client mesh master",
            "XLA couldn't compile or run the program",
        ),
        Pattern(
            r"",
            "XLA couldn't compile or run the program",
            strength=LIKELY,
            within=r"/(torch_xla|libneuronxla)/[^\n]*\Z",
        ),
    ],
)
