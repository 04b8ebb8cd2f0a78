"""Each pass pickles into a new file in the folder that becomes the artifact."""

# /// job
# image = "pytorch-training:2.3.0-cpu-py311"
# ///

import pickle

for n in range(9):
    pickle.dump(n, open(f"/opt/ml/model/{n}/a", "wb"))  # finds: warning artifact-too-large
