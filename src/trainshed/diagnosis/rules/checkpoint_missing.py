from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.helpers import with_lookup
from trainshed.diagnosis.rule import LIKELY, Groups, Pattern, Rule


def _with_disks(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Adds what the hosts' disks held. The Trainer's best checkpoint keeps its own fix."""
    if groups.get("best_checkpoint"):
        return with_lookup(finding, evidence, fix_if_elsewhere=finding.fix)
    return with_lookup(finding, evidence)


RULE = Rule(
    Cause.CHECKPOINT_MISSING,
    meaning="A checkpoint isn't where it is loaded from, on this host.",
    fix="resume only if a checkpoint exists: the folder is empty on a first run, and filled only "
    "from checkpoint_s3_uri",
    priority=1,
    refine=_with_disks,
    keywords=r"(no|find|missing|locate) .{0,30}(checkpoint|ckpt|weights"
    r"|saved model)|resume",
    patterns=[
        Pattern(
            r"(?P<best_checkpoint>No such file|NotFound|not found|Can't (load|find)"
            r"|Could not locate|Repo id must|not a valid|no file named|is not a local)",
            "the best checkpoint isn't on this host, because only the first host saves",
            "turn load_best_model_at_end off, or use transformers 4.11 or newer with "
            "save_on_each_node=True",
            within=r"_load_best_model|best_model_checkpoint",
        ),
        Pattern(
            r"No valid checkpoint found|Can't find a (valid )?checkpoint"
            r"|Could(n't| not) find (a |the |any )?(trained model|checkpoint|'checkpoint' file)"
            r"|Failed to find any matching files for|Unable to find latest file"
            r"|SavedModel file does not exist|is not a valid checkpoint"
            r"|checkpoint.*(not found|does ?n[o']t exist)|No checkpoints? (was |file )?found"
            r"|no file named (pytorch_model|model\.|tf_model)|Can't find 'adapter_config"
            r"|does not appear to have a file named (pytorch_model|model|adapter)",
            "there is no checkpoint where the script loads one from",
        ),
        Pattern(
            r"(No such file|FileNotFoundError|NotFoundError|does ?n[o']t exist"
            r"|Unable to open file|Repo id must|Can't load"
            r"|No file or directory found).*(?P<path>(?<![\w/.-])(?!/opt/ml/input)[\w./-]{0,200}"
            r"(checkpoint|ckpt|(step|epoch)[-_]?\d|\.pth?\b|pytorch_model|\.safetensors|\.h5\b"
            r"|\.keras\b"
            r"|/opt/ml/model/\w+\.(bin|joblib|pkl))[\w./-]{0,100})",
            "{path} doesn't exist",
            raised_only=True,
        ),
        Pattern(
            r"IndexError: list index|(max|min)\(\) (arg|iterable).*empty|NoneType",
            "the script looked for its latest checkpoint and found none",
            strength=LIKELY,
            within=r"(checkpoint|ckpt)[^\n]*\Z",
        ),
    ],
)
