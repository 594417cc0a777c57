"""`accelerate launch scripts/score.py ...` takes the arguments of `lmtad score`."""

import sys

from hf_lmtad.cli import main

if __name__ == "__main__":
    main(["score", *sys.argv[1:]])
