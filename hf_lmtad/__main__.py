from hf_lmtad.cli import main

main()
