"""Staypoint labels, each followed by the length of the stay, as in the paper's figure 3c.

python tokenizer_builders/dwell_time.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--kind", "routine", "--recipe", "paper", "--predict", "place", "--predict", "duration"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
