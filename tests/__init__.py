import os

# Before numpy loads. Its idle threads spin, on cores that the other test processes need.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
