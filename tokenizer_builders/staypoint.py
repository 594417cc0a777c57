"""Staypoint labels, as in the paper's figure 3b.

python tokenizer_builders/staypoint.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--kind", "routine", "--recipe", "paper", "--predict", "place"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
