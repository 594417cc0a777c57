"""Square cells, as in the paper: `lmtad train --recipe paper --predict cell --cell-m 100`."""

from hf_lmtad import TrajectoryTokenizer, load_corpus, simulate_city
from hf_lmtad.corpus import cut_of, to_trajectories

corpus = load_corpus(simulate_city(200))
trips = to_trajectories(corpus)
tokenizer = TrajectoryTokenizer.fit(trips, cut_of(corpus), "paper", predict=["cell"], scales={"cell_m": 100})
print(f"{len(tokenizer):,} tokens. The first trip:")
for targets in tokenizer.steps(trips).of(0).targets:
    print(*(tokenizer.vocabulary.describe(token)[1] for token in targets if token), sep=" | ")
