"""All that a log says of each visit, at one step: what `lmtad train` chooses for routines.

python tokenizer_builders/visits.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--kind", "routine"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
