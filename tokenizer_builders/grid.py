"""Square cells, as in the paper's figure 3a. `--cell-m` sets their size.

python tokenizer_builders/grid.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--recipe", "paper", "--predict", "cell", "--cell-m", "100"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
