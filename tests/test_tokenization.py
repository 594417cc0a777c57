import h3
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod
from transformers import AutoTokenizer

import hf_lmtad
from hf_lmtad import InputError, TrajectoryTokenizer, load_corpus
from hf_lmtad.corpus import Cut, cut_of, from_records, to_trajectories
from hf_lmtad.tokenization import geometry, vocabulary
from hf_lmtad.tokenization.lookup import Lookup

SPHERE = Geod(a=6_371_000, f=0)
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def fitted(data, recipe="default", predict=(), context=(), scales=None, **options):
    corpus = load_corpus(data, **options)
    points = to_trajectories(corpus)
    return TrajectoryTokenizer.fit(points, cut_of(corpus), recipe, predict, context, scales), points


def words(tokenizer, ids):
    return tokenizer.convert_ids_to_tokens(np.ravel(ids).tolist())


@seeded
@given(st.floats(-179.99, 179.99), st.floats(-85, 85), st.sampled_from([5, 100, 3200]))
def test_a_point_lies_within_its_cell(lon, lat, size_m):
    (code,) = geometry.cell_codes(np.array([lon]), np.array([lat]), True, size_m)
    assert SPHERE.inv(lon, lat, *geometry.cell_centre(int(code), True, size_m))[2] <= size_m * 0.72


@seeded
@given(st.floats(-180, 179.99), st.floats(-82, 82).filter(bool), st.floats(0, 360), st.floats(100, 1200))
def test_a_move_token_gives_the_true_length_and_bearing(lon, lat, bearing, length_m):
    end_lon, end_lat, _ = SPHERE.fwd(lon, lat, bearing, length_m)
    east, north = geometry.moves_m(
        from_records([{"lon": [lon, end_lon], "lat": [lat, end_lat]}], Cut(origin_is_real=True))
    )
    length, turns = geometry.move_centre(geometry.move_codes(east / 25, north / 25)[1])
    assert 25 * length == pytest.approx(length_m, rel=0.15)
    assert abs((360 * turns - bearing + 180) % 360 - 180) < 8


@seeded
@given(st.dictionaries(st.integers(-(2**62), 2**62), st.integers(0, 10**6)), st.lists(st.integers(-5, 5)))
def test_lookup_is_a_dict(known, others):
    lookup = Lookup(np.array(list(known), np.int64), np.array(list(known.values())), -7)
    asked = [*known, *others]
    assert lookup(np.array(asked, np.int64)).tolist() == [known.get(code, -7) for code in asked]


@pytest.mark.parametrize(("lon", "lat", "scale"), [(179.99, -16, 1), (15, 80, 1), (2, 47, 50), (2, 47, 0.1)])
def test_scales_follow_the_data_anywhere(city, lon, lat, scale):
    bearing, _, distance_m = SPHERE.inv(
        *np.full((len(city), 2), city[["lon", "lat"]].mean()).T, city["lon"], city["lat"]
    )
    lons, lats, _ = SPHERE.fwd(np.full(len(city), lon), np.full(len(city), lat), bearing, distance_m * scale)
    home, there = fitted(city)[0].scheme, fitted(city.assign(lon=lons, lat=lats))[0].scheme
    assert there.move_m == pytest.approx(home.move_m * scale, rel=0.1)
    assert 0.45 <= there.cell_m / (home.cell_m * scale) <= 2.2


def test_the_paper_recipe_lays_out_the_papers_sequence():
    times = pd.to_datetime(["2024-01-02 08:00", "2024-01-02 12:30", "2024-01-02 13:00", "2024-01-03 09:00"])
    visits = pd.DataFrame({"user_id": "7", "time": times, "place": ["work", "coffee shop", "[PAD]", "work"]})
    tokenizer, points = fitted(visits, "paper", predict=["place", "duration"])
    steps = tokenizer.steps(points).of(0)
    sequence = ["user:7", "weekday:Tuesday", "place:work", "duration:4", "place:coffee shop", "duration:0"]
    sequence += ["place:[PAD]", "duration:20"]
    assert words(tokenizer, steps.inputs) == sequence[:-1]
    assert words(tokenizer, steps.targets) == ["[PAD]", *sequence[2:]]
    assert tokenizer("\t".join(sequence[:-1]))["input_ids"] == steps.inputs.ravel().tolist()


def test_hexagons_are_h3s_own(city):
    tokenizer, points = fitted(city[:500], "paper", predict=["h3"], scales={"h3_resolution": 9})
    steps = tokenizer.steps(points)
    cells = [h3.int_to_str(int(token[3:])) for token in words(tokenizer, steps.targets[steps.point >= 0])]
    assert cells == [h3.latlng_to_cell(lat, lon, 9) for lat, lon in zip(points.y, points.x, strict=True)]


def test_every_representation_describes_a_visit(town):
    names = ["place", "activity", "area", "mode", "venue_id", "cell", "h3", "arrival", "visit", "duration", "distance"]
    tokenizer, points = fitted(town, predict=names)
    before, visit = town.iloc[0], town.iloc[1]
    said = dict(map(tokenizer.vocabulary.describe, tokenizer.steps(points).targets[1]))
    assert list(said) == names
    assert [said[name] for name in names[:5]] == visit[names[:5]].tolist()
    assert said["arrival"].startswith(f"{visit['time'].hour // 2 * 2:02d}:00")
    assert said["visit"] == f"{visit['place']} at {said['arrival']}"
    hours = int((town.iloc[2]["time"] - visit["time"]).total_seconds() // 3600)
    assert said["duration"] == f"a stay of {hours}-{hours + 1} h"
    code = int(np.log2(SPHERE.inv(before["lon"], before["lat"], visit["lon"], visit["lat"])[2] / 100 + 1))
    assert f"distance:{code}" in words(tokenizer, tokenizer.steps(points).targets[1])


def test_any_column_and_the_user_can_be_context_for_routes(city):
    data = city.assign(vehicle=np.where(city["user_id"] < "taxi-10", "van", "car"))
    tokenizer, points = fitted(data, context=["user", "weekday"], features=["vehicle"])
    first = data[data["trajectory_id"] == points.trajectory_id[0]].iloc[0]
    expected = {f"vehicle:{first['vehicle']}", f"user:{first['user_id']}", f"weekday:{first['time'].day_name()}"}
    assert expected < set(words(tokenizer, tokenizer.steps(points).inputs[2]))


@pytest.mark.parametrize("model", ["route_model", "routine_model", "paper_route_model"])
def test_auto_tokenizer_loads_ours(request, model):
    tokenizer = AutoTokenizer.from_pretrained(request.getfixturevalue(model))
    assert isinstance(tokenizer, TrajectoryTokenizer)
    tokens = tokenizer.vocabulary.tokens[4:]
    assert tokenizer("\t".join(tokens))["input_ids"] == list(range(4, len(tokenizer)))


def test_a_grown_vocabulary_keeps_its_ids(town):
    tokenizer, _ = fitted(town[town["user_id"] < "person-10"])
    grown = tokenizer.grown(to_trajectories(load_corpus(town)))
    assert tokenizer.get_vocab().items() < grown.get_vocab().items()
    assert "user:person-20" in grown.get_vocab().keys() - tokenizer.get_vocab().keys()


def test_a_dense_log_is_thinned_and_mapped_back(tmp_path):
    rng, seconds = np.random.default_rng(0), np.arange(700)
    trips = [
        pd.DataFrame({"trajectory_id": i, "time": 1.7e9 + seconds, "x": 9e5 + rng.uniform(5, 9) * seconds, "y": 4e6})
        for i in range(8)
    ]
    tokenizer, points = fitted(pd.concat(trips))
    assert tokenizer.scheme.thin_s == 10
    assert tokenizer.steps(points).of(0).point.tolist() == list(range(10, 700, 10))


def test_too_many_users_are_refused(town, monkeypatch):
    monkeypatch.setattr(vocabulary, "MAX_TOKENS", 50)
    with pytest.raises(InputError, match="limit of 50 tokens"):
        fitted(town)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"predict": "place"}, "no place"), ({"predict": "user"}, "cannot be predicted"), ({"cell_m": -1}, "cell_m must")],
)
def test_impossible_fields_are_refused(city, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        hf_lmtad.train(city, tmp_path / "model", **options)
    assert not list(tmp_path.iterdir())
