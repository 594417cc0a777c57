from hf_lmtad.cli import program

program()
