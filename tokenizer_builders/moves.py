"""Moves, with cells and the time to the next point as context: what `lmtad train` chooses for routes."""

from hf_lmtad import TrajectoryTokenizer, load_corpus, simulate_city
from hf_lmtad.corpus import cut_of, to_trajectories

corpus = load_corpus(simulate_city(200))
trips = to_trajectories(corpus)
tokenizer = TrajectoryTokenizer.fit(trips, cut_of(corpus))
print(f"{len(tokenizer):,} tokens. The first trip:")
for targets in tokenizer.steps(trips).of(0).targets:
    print(*(tokenizer.vocabulary.describe(token)[1] for token in targets if token), sep=" | ")
