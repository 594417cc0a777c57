"""Builds the page's coast.npz from Natural Earth's 1:10m shapefiles, which are in the public domain.

python scripts/build_coast.py FOLDER  # that holds the three files below, at any depth; needs the gis extra
"""

import sys
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from hf_lmtad.report.page import coast
from hf_lmtad.report.thinning import importance

FILES = {"land": "ne_10m_land", "lakes": "ne_10m_lakes", "borders": "ne_10m_admin_0_boundary_lines_land"}


def lines_in(path: Path) -> list[np.ndarray]:
    parts = shapely.get_parts(shapely.from_wkb(pyogrio.raw.read(path)[2]))
    rings = shapely.get_rings(parts)
    lines = (shapely.get_coordinates(line) / coast.UNIT_DEGREES for line in (rings if len(rings) else parts))
    # Natural Earth marks longitude 0, latitude 0 with an island that does not exist.
    return [line.round() for line in lines if np.abs(line).max() * coast.UNIT_DEGREES > 0.1]


def main(folder: Path) -> None:
    lines, errors, layers = [], [], []
    for layer, name in enumerate(coast.LAYERS):
        for line in lines_in(next(folder.rglob(f"{FILES[name]}.shp"))):
            error = np.minimum(importance(line, len(line)), np.hypot(*np.ptp(line, axis=0)))
            if (matters := error >= 1).any():
                lines.append(line[matters])
                errors.append(error[matters])
                layers.append(layer)
    np.savez_compressed(
        Path(coast.__file__).with_suffix(".npz"),
        steps=np.diff(np.concatenate(lines), axis=0, prepend=0).T.astype(np.int32, order="C"),
        log2_error=np.log2(np.concatenate(errors)).astype(np.uint8),
        lengths=np.array([len(line) for line in lines], np.int32),
        layers=np.array(layers, np.uint8),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
