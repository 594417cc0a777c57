"""What single times cannot say, but a column can: the order of day and month, and what small numbers count."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow.compute as pc

from hf_lmtad.errors import InputError
from hf_lmtad.reading.parsing import Fields
from hf_lmtad.reading.schema import Layout
from hf_lmtad.reading.tables import HEAD_ROWS
from hf_lmtad.reading.times import (
    DATE,
    DATE_ORDERS,
    FIRST_EPOCH_S,
    SERIAL_1970,
    SERIAL_2100,
    Notation,
    parse_times,
    with_dashes,
)
from hf_lmtad.reading.values import coded, is_text, numbers, typed


def is_unsettled(time_s: np.ndarray, form: Notation) -> bool:
    """Whether these parsed times could come out otherwise with more known of their format."""
    doubtful = np.isinf(time_s) | (time_s < FIRST_EPOCH_S) if form.serial_dates is None else np.isinf(time_s)
    return bool(np.count_nonzero(doubtful))


def settled_format(fields: Fields, layout: Layout, form: Notation, find_order: Callable[[], str | None]) -> Notation:
    """`form`, with what it leaves open filled in. `find_order` is called only if some date needs an order."""
    dates = [text for text in dates_in(fields) if (match := DATE.match(text)) and len(match[1]) < 4]
    order = form.date_order or (find_order() if dates else None)
    for text in dates:
        if (proven := proven_order([text], order)) != order:
            raise InputError(
                f"the date {text.split()[0]!r} is {proven}, but the dates are read as {order}; write all in one order"
            )
    serial, role = form.serial_dates, "date" if "date" in fields else "time"
    if serial is None and role in fields and not dates:
        serial = _are_serial_dates(numbers(fields[role][:HEAD_ROWS]), "date" in layout.roles.get(role, "").lower())
    return Notation(date_order=order, serial_dates=serial, decimal_comma=form.decimal_comma)


def dates_in(fields: Fields) -> list[str]:
    """The distinct beginnings of the dates and times that are written as text."""
    values = list(coded(fields["date"], with_dashes).values) if "date" in fields else []
    if "time" in fields and (column := typed(fields["time"])) is None:
        values += list(fields["time"])
    elif "time" in fields and is_text(column):
        values += pc.unique(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(column), 0, 12)).to_pylist()
    return list(dict.fromkeys(value.strip()[:12] for value in values if isinstance(value, str)))


def proven_order(values: Iterable[str], usual: str | None) -> str | None:
    """The date order that the first telling value proves, else `usual`. Raises if both are lacking."""
    example = None
    orders: tuple[str, ...] = DATE_ORDERS[:2]
    for text in values:
        if (match := DATE.match(text)) and len(match[1]) < 4:
            first, second = int(match[1]), int(match[3])
            may_be_year_first = (match[2] == "-" or usual == "year-first") and int(match[4]) <= 31  # as in 24-03-13
            if (first > 12) != (second > 12) and not may_be_year_first:
                return DATE_ORDERS[second > 12]
            example = example or match[0].rstrip(" T,_")
            orders = DATE_ORDERS if may_be_year_first else orders
    if example and not usual:
        choices = " or ".join(f"--date-order {order}" for order in orders)
        raise InputError(f"dates such as {example!r} can be read in several ways; pass {choices}")
    return usual


def _are_serial_dates(values: np.ndarray, named_date: bool) -> bool | None:
    """Whether numbers count days, as spreadsheets do, or seconds. None if they are epoch times or dates in digits."""
    known = values[np.isfinite(values)]
    if not len(known) or np.median(known) >= FIRST_EPOCH_S:
        return None
    if (
        known.min() > 19_700_000
        and known.max() < 21_000_000
        and not (known % 1).any()
        and np.isfinite(parse_times(np.unique(known), Notation())[0]).all()
    ):
        return None
    if known.min() < SERIAL_1970 or known.max() > SERIAL_2100:
        return False
    # Numbers with few decimals are seconds of the day, unless they are eighths: steps of three hours.
    halves, eighths, thousandths = (np.allclose(known * n, np.rint(known * n), rtol=0, atol=1e-6) for n in (2, 8, 1000))
    return bool(named_date or not thousandths or (eighths and not halves))
