"""Staypoint labels with stay durations: `lmtad train --recipe paper --predict place --predict duration`."""

from hf_lmtad import TrajectoryTokenizer, load_corpus, simulate_town
from hf_lmtad.corpus import cut_of, to_trajectories

corpus = load_corpus(simulate_town(10, 14))
days = to_trajectories(corpus)
tokenizer = TrajectoryTokenizer.fit(days, cut_of(corpus), "paper", predict=["place", "duration"])
print(f"{len(tokenizer):,} tokens. The first day:")
for targets in tokenizer.steps(days).of(0).targets:
    print(*(tokenizer.vocabulary.describe(token)[1] for token in targets if token), sep=" | ")
