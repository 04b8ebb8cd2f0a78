"""A Python 2 print statement is a syntax error."""

# /// job
# image = "pytorch-training:2.7.1-gpu-py312"
# ///

print 'old'  # finds: error script-error
