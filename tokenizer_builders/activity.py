"""Activities, as in the paper's figure 3d. `--predict area`, `mode` or `distance` adds that to each.

python tokenizer_builders/activity.py DATA --out DIR [options of lmtad tokenizer]
"""

import sys

from hf_lmtad.cli import main

VOCABULARY = ["--kind", "routine", "--recipe", "paper", "--predict", "activity"]

if __name__ == "__main__":
    main(["tokenizer", *VOCABULARY, *sys.argv[1:]])
