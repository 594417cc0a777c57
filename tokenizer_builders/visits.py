"""Place, venue, cell and arrival time: what `lmtad train` chooses for a visit log that has them."""

from hf_lmtad import TrajectoryTokenizer, load_corpus, simulate_town
from hf_lmtad.corpus import cut_of, to_trajectories

corpus = load_corpus(simulate_town(10, 14)[["user_id", "time", "place", "venue_id", "lat", "lon"]])
days = to_trajectories(corpus)
tokenizer = TrajectoryTokenizer.fit(days, cut_of(corpus))
print(f"{len(tokenizer):,} tokens. The first day:")
for targets in tokenizer.steps(days).of(0).targets:
    print(*(tokenizer.vocabulary.describe(token)[1] for token in targets if token), sep=" | ")
