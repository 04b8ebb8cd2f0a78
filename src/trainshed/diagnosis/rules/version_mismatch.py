from trainshed.core.findings import Cause
from trainshed.diagnosis.fixes import requirements_fix
from trainshed.diagnosis.rule import GUESS, LIKELY, Pattern, Rule

_V2_MODULES = (
    "estimator|pytorch|tensorflow|huggingface|sklearn|xgboost|mxnet|session|inputs|tuner|processing"
    "|predictor|model|local|s3|amazon|serializers|deserializers|image_uris|debugger|transformer"
    "|workflow|analytics|utils|experiments|remote_function|jumpstart|parameter|network|modules"
)
_V2_NAMES = (
    f"{_V2_MODULES}|get_execution_role|LocalSession|TrainingInput|Predictor|__version__"
    "|TrainingJobAnalytics|HyperparameterTuningJobAnalytics|ModelPackage|PipelineModel"
)
_BACK_TO_V2 = (
    "pip uninstall -y sagemaker sagemaker-core sagemaker-train sagemaker-serve sagemaker-mlops\n"
    'then pip install "sagemaker<3", and restart the kernel; `trainshed run --sdk 2` keeps it so\n'
    "in a job, pin sagemaker<3 in requirements.txt"
)

RULE = Rule(
    Cause.VERSION_MISMATCH,
    meaning="Libraries, Python, or saved data are of versions that don't fit each other.",
    fix="choose a framework_version that matches where the code was written, or pin the versions "
    "that work in requirements.txt",
    variants=requirements_fix("install the versions that work in the image"),
    priority=1,
    keywords=(
        r"\bversions?\b|deprecated|no longer|(has been|was) (removed|renamed)|upgrade|downgrade"
        r"|(newer|older) |not (yet )?supported (in|by|with) .{0,30}\d\.\d|\bABI\b"
        r"|Unknown (layer|initializer|optimizer)"
    ),
    library_paths=(
        r"datasets/\S+ (load_from_disk|<dictcomp>)|smdebug/|keras/\S*(serialization|legacy)"
        r"|sklearn/base\.py __setstate__"
    ),
    patterns=[
        Pattern(
            r"`(?P<module>sagemaker[\w.]*)` was removed in the SageMaker Python SDK v3",
            "the code is written for SageMaker SDK v2, and the installed v3 has no {module}",
            _BACK_TO_V2,
            wins_ties=True,
        ),
        Pattern(
            rf"No module named '(?P<module>sagemaker\.({_V2_MODULES}))'(?!; 'sagemaker' is not)"
            rf"|(module 'sagemaker' has no attribute '|cannot import name '(?=\w+' from 'sagemaker'"
            rf" \((unknown|\S+-packages)))(?P<name>{_V2_NAMES})'",
            "the code is written for SageMaker SDK v2, and the installed v3 has no {module}{name}",
            _BACK_TO_V2,
            wins_ties=True,
        ),
        Pattern(
            r"version .{0,40}(greater|at least|>=|newer)|Detected version \d",
            "a library needs another version of one of its dependencies",
            raised_only=True,
        ),
        Pattern(
            r"'module' object has no attribute '(?P<name>\w+)",
            "the installed version of a module has no {name}",
            strength=LIKELY,
        ),
        Pattern(
            r"^(Attribute|Type|Assertion|NotImplemented)Error",
            "libraries failed among themselves, with none of the job's own code involved",
            strength=GUESS,
            within=r"\A(?:[^\n]{0,200}(-packages/|/lib/python)[^\n]*\n?){2,}\Z",
        ),
        Pattern(
            r"cannot import name '?(?P<name>\w+)'? from '?(?P<module>[\w.]+)'? \((\S+-packages"
            r"|/\S+/lib/python|unknown)",
            "the installed {module} has no {name}",
            wins_ties=True,
        ),
        Pattern(
            r"cannot import name '?(?P<name>\w+)",
            "{name} isn't where the code imports it from",
            strength=LIKELY,
            wins_ties=True,
        ),
        Pattern(
            r"No module named '(numpy\._core|sklearn\.\S+|pandas\.\S+|transformers\.\S+"
            r"|torch(vision|text)?\.[\w.]+|tensorflow\.\S+|keras\.\S+|distutils|imp)'",
            "the installed version of a library lacks a module that the code or a saved file names",
            wins_ties=True,
        ),
        Pattern(
            r"undefined symbol|binary incompatibility"
            r"|compiled (against|using) (API version|NumPy)|_ARRAY_API not found"
            r"|multiarray failed to import|GLIBC(XX)?_[\d.]+' not found"
            r"|operator torchvision::\w+ does not exist|Couldn't load custom C\+\+ ops"
            r"|Numpy is not available|compiled with different CUDA",
            "a compiled package was built for other versions of its neighbours",
            "don't let requirements.txt replace the image's numpy or torch; pin the packages that "
            "pull them in",
        ),
        Pattern(
            r"Descriptors can ?not (not )?be created directly|protobuf.*(gencode|runtime) version",
            "generated code doesn't fit the installed protobuf",
            "pin protobuf<3.21 in requirements.txt",
            variants=requirements_fix("pin protobuf<3.21 in the image"),
        ),
        Pattern(
            r"is required for a normal functioning|(Contextual)?VersionConflict"
            r"|requires `?[\w-]+ ?>=? ?\d|requires (the latest|a (newer|more recent)) version"
            r"|(requires?|needs?) (torch|pytorch|python|transformers|tensorflow)\W.{0,20}\d"
            r"|(please )?upgrade (your )?(torch|transformers|to)"
            r"|version of \w+ is (out of date|too old)|Keras 3, but this is not yet"
            r"|only supports? .* version|incompatible version|found version",
            "a library needs another version of one of its dependencies",
            raised_only=True,
            wins_ties=True,
        ),
        Pattern(
            r"unsupported pickle protocol|pickle has an incompatible dtype"
            r"|Trying to unpickle estimator|Can't get attribute '\w+' on <module '(?!__main__)"
            r"|bad marshal data|untagged enum \w+Wrapper|does not recognize this architecture"
            r"|Tokenizer class \w+ does not exist|`rope_scaling` must be"
            r"|Unrecognized keyword arguments|version_? <= kMaxSupportedFileFormatVersion"
            r"|Feature type '\w+' not found|must be called with a dataclass",
            "saved data comes from a version that the installed library can't read",
        ),
        Pattern(
            r"^(KeyError|TypeError|AttributeError|$)",
            "saved data comes from a version that the installed library can't read",
            strength=LIKELY,
            within=r"datasets/(features|info)\S* \w*(from_dict|post_init)"
            r"|configuration_auto\.py __getitem__",
        ),
        Pattern(
            r"module '(?P<module>numpy|np|torch|tensorflow|keras|scipy|pandas|sklearn|PIL"
            r"|collections|transformers|lib|distutils|jax|cv2|pyarrow|xgboost"
            r"|datasets)[\w.]*' has no attribute '(?P<name>\w+)|`np\.\w+` was removed"
            r"|'DataFrame' object has no attribute '(append|ix|as_matrix|iteritems)'",
            "the installed library lacks something that the code uses ({name})",
        ),
        Pattern(
            r"(TrainingArguments|Trainer|\w+Config"
            r"|Accelerator)\.__init__\(\) got an unexpected keyword argument '(?P<name>\w+)",
            "the installed library doesn't take the argument {name}",
        ),
        Pattern(
            r"unexpected keyword argument '(?P<name>\w+)",
            "the installed library doesn't take the argument {name}",
            strength=LIKELY,
            within=r"-packages/[^\n]*\Z|TrainingArguments|Trainer\("
            r"|\.(fit|load|from_pretrained|read_\w+|to_\w+)\(|OneHotEncoder|torch\.|tf\."
            r"|pd\.",
        ),
        Pattern(
            r"^(TypeError|AttributeError)",
            "two installed libraries don't fit each other",
            strength=LIKELY,
            within=r"-packages/smdebug/|-packages/\S+ <module>[^\n]*\Z",
        ),
        Pattern(
            r"not subscriptable|unsupported operand type\(s\) for \|",
            "the code uses a newer Python's type syntax",
            "choose a newer py_version, or add: from __future__ import annotations",
            context=r"'(type|ABCMeta)' (object is not subscriptable|and ')"
            r"|for \|: '(type|types|_Generic)",
        ),
        Pattern(
            r"future feature annotations|SyntaxError",
            "the code uses syntax that the image's Python is too old for",
            "choose a newer py_version",
            strength=LIKELY,
            within=r"(-packages/[^\n]*|(:=|\bf[\"']|match \w+:|__future__| print [\"'])[^\n]*)\Z",
            wins_ties=True,
        ),
        Pattern(
            r"Illegal instruction|SIGILL",
            "a package was built for another processor",
            "install a build for this instance's CPU",
            strength=LIKELY,
        ),
    ],
)
