from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule

RULE = Rule(
    Cause.CHECKPOINT_INCOMPATIBLE,
    meaning="A checkpoint doesn't fit the model, or is corrupt.",
    fix="load it into the architecture that saved it, or give this job a checkpoint_s3_uri of its "
    "own",
    priority=2,
    keywords=r"checkpoint|state.?dict|(load|restor)\w* .{0,20}(weights|model)|pretrained weights",
    library_paths=(
        r"torch/serialization\S* (_?load|_legacy_load|persistent_load)|saving/|training/saver"
        r"|safetensors/"
    ),
    patterns=[
        Pattern(
            r"sizes? .*(not|must) match|^KeyError|shape",
            "the restored optimizer state doesn't fit the model",
            within=r"/torch/optim/[^\n]*\Z",
            context=r"resum|(load|restor)\w* .{0,30}(checkpoint|optimizer)",
        ),
        Pattern(
            r"Error\(s\) in loading state_dict|size mismatch for \S+: copying"
            r"|(Missing|Unexpected) key\(s\) in state_dict|loaded state dict (contains|has) a"
            r"|Restoring from checkpoint failed|Key \S+ not found in checkpoint"
            r"|Layer count mismatch|trying to load a weight file containing"
            r"|when attempting to restore|Cannot assign value to variable"
            r"|checkpoint being loaded used a DP world size|Trying to set a tensor of shape"
            r"|ignore_mismatched_sizes|objects could not be loaded"
            r"|Missing key in checkpoint state_dict",
            "the checkpoint doesn't fit the model",
            wins_ties=True,
        ),
        Pattern(
            r"PytorchStreamReader failed|failed finding central directory|SafetensorError"
            r"|Error while deserializing header|Unable to load weights from"
            r"|file signature not found|truncated file: eof"
            r"|unexpected EOF, expected \d+ more bytes|not an sstable"
            r"|is a zip archive \(did you mean|Invalid magic number"
            r"|storage has wrong (byte )?size",
            "the checkpoint is cut off or corrupt",
            "delete it and resume from the one before; save under another name and then rename",
        ),
        Pattern(
            r"Weights only load failed",
            "torch.load now refuses the Python objects in this checkpoint",
            "if you trust the file, pass weights_only=False",
        ),
        Pattern(
            r"EOFError|UnpicklingError|BadZipFile|Can't get attribute",
            "the checkpoint is cut off, or isn't one",
            "delete it and resume from the one before; save under another name and then rename",
            within=r"torch/serialization|checkpoint|ckpt|load_model",
        ),
        Pattern(
            r"^KeyError|incompatible|shape",
            "the checkpoint isn't laid out as the script expects",
            strength=LIKELY,
            within=r"load_state_dict|load_weights|(checkpoint|ckpt)\w*\[[^\n]*\Z",
        ),
    ],
)
