"""Arrow columns -> JSON text, a column at a time."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from hf_lmtad.corpus.trajectories import offsets_of


def concatenated(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def iso_times(times: pa.Array) -> pa.Array:
    """ISO 8601, with a fraction of a second only where there is one."""
    # Formatted without the zone, which would need a database of zones that Windows lacks.
    clock = times.cast(pa.timestamp(times.type.unit)).cast(pa.string())
    text = pc.replace_substring(pc.replace_substring_regex(clock, r"\.0+$", ""), " ", "T")
    return concatenated(text, "Z" if times.type.tz else "")


def as_json(values: pa.Array) -> pa.Array:
    """Each value as JSON text. JSON has no NaN or infinity, so they become null."""
    kind = values.type
    if pa.types.is_struct(kind):
        members = [
            concatenated(f"{json.dumps(field.name)}:", as_json(column))
            for field, column in zip(kind, values.flatten(), strict=True)
        ]
        text = concatenated("{", pc.binary_join_element_wise(*members, ","), "}")
    elif pa.types.is_list(kind):
        offsets = pa.array(offsets_of(values.value_lengths().fill_null(0).to_numpy()), pa.int32())
        text = concatenated("[", pc.binary_join(pa.ListArray.from_arrays(offsets, as_json(values.flatten())), ","), "]")
    elif pa.types.is_timestamp(kind):
        text = concatenated('"', iso_times(values), '"')
    elif pa.types.is_string(kind):
        coded = values.dictionary_encode()
        text = pa.array(map(json.dumps, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
    elif pa.types.is_floating(kind):
        # With a decimal point, so that a reader which types columns by their first value takes 1.0 for a float.
        digits = pc.replace_substring_regex(values.cast(pa.string()), r"^(-?\d+)$", r"\1.0")
        text = pc.if_else(pc.is_finite(values), digits, None)
    else:
        text = values.cast(pa.string())
    return text.fill_null("null")


def json_objects(table: pa.Table) -> pa.Array:
    """Each row as a JSON object."""
    return as_json(
        pa.StructArray.from_arrays([column.combine_chunks() for column in table.columns], table.column_names)
    )


def json_lines(table: pa.Table) -> str:
    return "".join(concatenated(json_objects(table), "\n").to_pylist())
