"""`accelerate launch scripts/train.py ...` takes the arguments of `lmtad train`."""

import sys

from hf_lmtad.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
