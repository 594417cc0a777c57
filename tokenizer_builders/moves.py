"""Moves and strides, with cells as context: what `lmtad train` chooses for routes.

python tokenizer_builders/moves.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--kind", "route"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
