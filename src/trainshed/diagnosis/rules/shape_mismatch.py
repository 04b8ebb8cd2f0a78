from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import Pattern, Rule

RULE = Rule(
    Cause.SHAPE_MISMATCH,
    meaning="Tensor shapes disagree.",
    fix="print the shapes just before that line, and size the model's layers from the data",
    priority=1,
    keywords=r"\bshapes?\b|dimension\w*|\bndim\b|\bdims?\b|torch\.Size|broadcast"
    r"|\b\d-?D (tensor|input|array)|sizes? .{0,30}match|feature_dim",
    patterns=[
        Pattern(
            r"shapes cannot be multiplied|size of tensor \w \(\d+\) must match"
            r"|must be the same as input size|Expected input batch_size"
            r"|is invalid for input of size|size mismatch|Sizes of tensors must match"
            r"|expected input.* to have \d+ channels|Expected \S+ (\(unbatched\) or .*)?input"
            r"|Expected target size|is different to the input size|target tensor expected"
            r"|batches of spatial targets|Dimension out of range|expanded size of the tensor"
            r"|Kernel size can't be greater|must be equal to input_size|Given normalized_shape"
            r"|mat1 dim 1 must match|does not match the shape of the indexed"
            r"|Tensors must have same number of dim|Expected more than 1 value per channel",
            "two tensors have shapes that don't fit",
        ),
        Pattern(
            r"Shapes? .* (are|is) incompatible|Incompatible shapes|incompatible with the layer"
            r"|Dimensions must be equal|must have the same (shape|first dimension|rank)"
            r"|must be broadcastable|could not (be )?broadcast|cannot reshape array"
            r"|Input to reshape is a tensor with|Matrix size-incompatible"
            r"|inconsistent numbers of samples|X has \d+ features|Expected 2D array"
            r"|shapes \(.*not aligned|feature_names mismatch|Feature shape mismatch"
            r"|Error when checking (input|target)|Data cardinality is ambiguous"
            r"|matmul: Input operand|Length of values .* does not match|Negative dimension size"
            r"|input array dimensions.*must match|labels.*[sS]ize\(\) =="
            r"|Number of columns does not match",
            "two arrays have shapes that don't fit",
        ),
        Pattern(
            r"stack expects each tensor to be equal size|expected sequence of length \d+"
            r"|Unable to create tensor.*padding"
            r"|each element in list of batch should be of equal size|inhomogeneous shape"
            r"|Cannot batch tensors with different shapes"
            r"|all input arrays must have the same shape|resize storage that is not resizable",
            "the samples of a batch differ in size",
            "pad, truncate or resize them to one size, as with DataCollatorWithPadding",
        ),
    ],
)
