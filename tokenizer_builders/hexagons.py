"""H3 cells. `--h3-resolution` sets their size.

python tokenizer_builders/hexagons.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--recipe", "paper", "--predict", "h3", "--h3-resolution", "9"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
