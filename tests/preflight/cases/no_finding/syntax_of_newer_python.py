"""The image's Python 3.12 accepts this syntax, even if trainshed's Python doesn't."""

# /// job
# image = "pytorch-training:2.7.1-gpu-py312"
# ///

type Row = list[int]
print(f"{", ".join([])}")
