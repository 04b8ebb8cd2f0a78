from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, Pattern, Rule

RULE = Rule(
    Cause.BAD_DATA,
    meaning="The input's encoding, format or content isn't what the reader expects.",
    fix="look at the file that was being read, and keep stray files out of the channel's prefix",
    keywords=r"\bdata(set)?\b|\b(csv|json ?l?|libsvm|parquet|recordio|protobuf|tfrecord|manifest)\b"
    r"|\b(records?|rows?|columns?|header|delimiter|annotations?|time series|samples?)\b"
    r"|\bpars(e|ing)|decod\w+|corrupt\w*|malformed|\bformat\b|\bempty\b|content.?type"
    r"|magic number|schema|encoding",
    library_paths=r"pandas/io/|pyarrow/|/PIL/|data_utils\.py|/mlio|datasets/packaged_modules"
    r"|sklearn/utils/validation|torchaudio/|librosa/|pycocotools/",
    patterns=[
        Pattern(
            r"UnicodeDecodeError|codec can't decode|invalid utf-?8",
            "a file isn't in the encoding that it is read with",
            "pass the right encoding=, and keep binary or compressed files out of the channel",
            raised_only=True,
        ),
        Pattern(
            r"Error tokenizing data|ParserError|EmptyDataError|No columns to parse"
            r"|JSONDecodeError|JSON parse error|CSV parse error|Trailing data"
            r"|Expected object or value|Arrow(Invalid|TypeError)|Parquet magic bytes"
            r"|DatasetGeneration(Cast)?Error|CastError|Couldn't cast|_csv\.Error|BadGzipFile"
            r"|Not a gzipped file|BadZipFile|tarfile\.ReadError|corrupted record|truncated record"
            r"|DataLossError|pickle data was truncated|invalid load key"
            r"|Cannot load file containing pickled|Usecols do not match|Could not parse example"
            r"|Can't parse serialized Example|is required but could not be found",
            "a file isn't in the format that it is read as",
            strength=LIKELY,
        ),
        Pattern(
            r"cannot identify image file|image file is truncated|Unknown image file format"
            r"|Corrupt JPEG data"
            r"|Invalid (JPEG|PNG) data|broken data stream|!(_src|ssize)\.empty\(\)"
            r"|Format not recognised|DecompressionBomb",
            "a media file is corrupt, or isn't one",
            "remove or skip the files that can't be opened",
        ),
        Pattern(
            r"could not convert string to float|Input (\w+ )?contains (NaN|inf)"
            r"|Label contains NaN|Input data contains `inf`|Cannot convert non-finite"
            r"|Unable to parse string|dtypes.* must be int|Unknown label type"
            r"|Failed to convert a NumPy array|TextEncodeInput must be"
            r"|text input must (be )?of type|is an invalid document|least populated class"
            r"|needs samples of at least 2 classes|Only one class present"
            r"|Found array with 0 sample|With n_samples=0|time data .* match format"
            r"|too many dimensions 'str'|can't convert np\.ndarray of type numpy\.object"
            r"|bounding boxes should have positive",
            "the data holds values that the code can't take",
            "clean or encode them first: look for a header row, missing values and text in "
            "numeric columns",
        ),
        Pattern(
            r"(libsvm|csv|recordio)\S* format|not found in firstline"
            r"|Could not determine delimiter"
            r"|(Invalid|unsupported) (content.?type|data format)"
            r"|Unable to (read|parse) (data|record|the)|Rows .* have more fields"
            r"|Non-numeric value|Customer Error",
            "the algorithm can't parse its input",
            "set the channel's content_type, and point it at a prefix that holds only that data",
            strength=LIKELY,
        ),
        Pattern(
            r"^KeyError|not in index|are in the \[columns\]|not found in axis"
            r"|Column \S+ (not in|doesn't exist)",
            "the data has no column of that name",
            "print the columns; check the header row and the separator",
            strength=LIKELY,
            within=r"/pandas/|/datasets/(formatting|table)|remove_columns|rename_column",
        ),
        Pattern(
            r"invalid literal for int",
            "the data holds text where a number should be",
            strength=LIKELY,
            within=r"\b(row|line|label|field|col|astype)",
        ),
    ],
)
