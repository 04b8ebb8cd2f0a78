"""Only the loop's later passes write the file."""

seen = []
for n in range(3):
    if seen:
        open("/opt/ml/input/data/train/b", "w")
    seen.append(n)
open("/opt/ml/input/data/train/b")
