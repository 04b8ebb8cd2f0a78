from trainshed.core.evidence import Evidence
from trainshed.core.findings import Cause, Finding
from trainshed.diagnosis.fixes import FixVariants
from trainshed.diagnosis.helpers import amended, with_lookup
from trainshed.diagnosis.rule import LIKELY, Groups, Pattern, Rule


def _with_channels(finding: Finding, evidence: Evidence, groups: Groups) -> Finding:
    """Adds the job's channels, and what its disks held near the missing path."""
    channels = evidence.settings.channels
    if channels is not None:
        finding = amended(finding, f"the job's channels: {', '.join(channels) or 'none'}")
    if evidence.local and not evidence.local.sandboxed and "'/opt/ml" in finding.evidence[0]:
        fix = "use the SM_* variables, or see `trainshed doctor` for how to get the sandbox"
        return amended(finding, "without the sandbox there is no /opt/ml", fix=fix, only_here=True)
    return with_lookup(finding, evidence)


RULE = Rule(
    Cause.INPUT_PATH_WRONG,
    meaning="The script looks where its data isn't, or for a channel that it wasn't given.",
    fix="read from os.environ['SM_CHANNEL_NAME']; a channel's files lie directly in that folder",
    variants=FixVariants(
        bare_image="read from /opt/ml/input/data/NAME, where the channel's files lie",
        reads_channel=True,
    ),
    refine=_with_channels,
    keywords=r"\bchannels?\b(?! (dim|axis))|\b(path|directory|folder)\b|no such|does ?n[o']t exist"
    r"|(no|any) \w* ?files|files? .{0,40}not found",
    library_paths=r"datasets/data_files|torchvision/datasets/folder",
    patterns=[
        Pattern(
            r"^(ZeroDivisionError|IndexError|StopIteration|ValueError|UnboundLocalError)",
            "the script found no data where it looked",
            strength=LIKELY,
            context=r"\b(found|loaded|read) 0 \w"
            r"|(?<![\w.=])(?<!rank )(?<!epoch )(?<!step )0 (train\w* )?(images|samples"
            r"|files|examples) (found|loaded|in )"
            r"|train\w* (set )?(size|samples|images)\W{1,3}0\b(?!\.)",
        ),
        Pattern(
            r"^(cp|mv|ls|cat|tar|unzip|\S+: line \d+: cd):.*(No such file or directory"
            r"|cannot find or open)",
            "a command couldn't find its file",
            strength=LIKELY,
        ),
        Pattern(
            r"'NoneType' object",
            "a path is None, as when it comes from a channel that the job doesn't have",
            strength=LIKELY,
            within=r"(SM_CHANNEL|args\.(train|test|valid\w*|data)(ing)?(_?(dir|path))?\.)[^\n]*\Z",
        ),
        Pattern(
            r"KeyError: u?'(?P<variable>SM_CHANNEL_\w*)'",
            "{variable} isn't set, because the job has no channel of that name",
            "name the channel in fit(), as in fit({{'train': uri}}); a bare URI is called "
            "'training'",
            variants=FixVariants(reads_channel=True),
        ),
        Pattern(
            r"(No such file|not found|NotFoundError|does ?n[o']t exist|Unable to find"
            r"|Couldn't find|Is a directory|Not a directory|neither a|Could not find"
            r"|no (valid )?files|Found 0|is empty|Repo id must|Can't load"
            r"|Incorrect path).*(?P<path>/opt/ml/input/[^\s'\":,]*)"
            r"|(?P<first>/opt/ml/input/[^\s'\":,]*).*(No such file|does ?n[o']t exist|not found"
            r"|is neither|is not a (directory|folder|local)|does not appear to have"
            r"|doesn't contain|is empty)",
            "{path}{first} isn't there, or isn't what the script expects",
        ),
        Pattern(
            r"(FileNotFoundError|No such file or directory|IsADirectoryError|NotADirectoryError"
            r"|\.NotFoundError)(.*'(?P<path>[^']+)')?",
            "a file that the script reads isn't in the job ({path})",
            "only source_dir and the channels reach the job; pass the file as a channel, and read "
            "it from os.environ['SM_CHANNEL_NAME']",
            strength=LIKELY,
            raised_only=True,
            variants=FixVariants(
                bare_image="pass the file as a channel, and read it from /opt/ml/input/data/NAME",
                reads_channel=True,
            ),
        ),
        Pattern(
            r"There are no files in|No (data|files?|images) (was |were )?found|Found 0 files"
            r"|Couldn't find any (class folder|data file)|EmptyDatasetError"
            r"|(missing|required).*channel|channel.*(is required|not (specified|provided|found))"
            r"|No objects to concatenate|Expected 'tf.Tensor.*No files matched"
            r"|need at least one array to (concatenate|stack)",
            "the script found no data where it looked",
            strength=LIKELY,
        ),
        Pattern(
            r"num_samples should be a positive integer.*num_samples=0",
            "the data set is empty, as when the script lists the wrong folder",
            strength=LIKELY,
        ),
        Pattern(
            r"not NoneType|Invalid file path or buffer object type"
            r"|unsupported operand.*'NoneType' and 'str'",
            "a path is None, as when it comes from a channel that the job doesn't have",
            strength=LIKELY,
            within=r"path|read_|open\(|listdir|glob|_dir",
        ),
    ],
)
