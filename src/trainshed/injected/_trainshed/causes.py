"""Lists the ids of the causes that the launcher can report.

Each is one of the server's `Cause`s.
"""

BAD_ARGUMENTS = "bad-arguments"
BAD_DATA = "bad-data"
CHECKPOINT_INCOMPATIBLE = "checkpoint-incompatible"
DISTRIBUTED_MISCONFIGURED = "distributed-misconfigured"
ENTRY_POINT_INVALID = "entry-point-invalid"
INVALID_REQUEST = "invalid-request"
LABEL_OUT_OF_RANGE = "label-out-of-range"
MODEL_NOT_SAVED = "model-not-saved"
SCRIPT_ERROR = "script-error"
