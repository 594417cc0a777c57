"""One HTML file that holds its script, its style and its data."""

import base64
import hashlib
import os
import re
from graphlib import TopologicalSorter
from importlib.resources import files

import jinja2

from hf_lmtad.files import staged
from hf_lmtad.report.page.contents import Tables, page_contents
from hf_lmtad.report.page.encoding import as_script_json
from hf_lmtad.report.page.remarks import remarks, totals
from hf_lmtad.report.scored import Scored

_TILE_HOST = "https://server.arcgisonline.com"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)


def write_page(path: str | os.PathLike[str], scored: Scored, tables: Tables, basemap: bool) -> None:
    """With `basemap`, the page opens with streets."""
    contents, script = page_contents(scored, tables, basemap), _script()
    template = jinja2.Template(_asset("page.html.jinja"), autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        title="Unusual trips" if scored.is_route else "Unusual days",
        totals=totals(scored),
        notes=remarks(scored, tables, contents),
        policy=_policy(script),
        style=_asset("theme.css") + _asset("layout.css") + _asset("drawings.css"),
        script=script,
        contents=as_script_json(contents | {"tile_host": _TILE_HOST}),
    )
    with staged(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _script() -> str:
    """The modules as one, each after those that it imports. So no two may define the same name."""
    names = sorted(file.name for file in files(__package__).joinpath("script").iterdir() if file.name.endswith(".js"))
    modules = {name: _asset(f"script/{name}") for name in names}
    order = TopologicalSorter({name: _IMPORT.findall(text) for name, text in modules.items()}).static_order()
    return "\n".join(_IMPORT.sub("", modules[name]) for name in order)


def _policy(script: str) -> str:
    """The browser then runs only this script, and refuses every request but one for the streets' images."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; script-src 'sha256-{digest}';"
        f" style-src 'unsafe-inline'; img-src data: {_TILE_HOST}"
    )
