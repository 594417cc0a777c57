"""The three ways to read movement: routes, routines, and the paper's, which takes either."""

from hf_lmtad.recipes.base import Recipe
from hf_lmtad.recipes.paper import PaperRoutes, PaperRoutines
from hf_lmtad.recipes.route import Routes
from hf_lmtad.recipes.route.fix_reading import RouteFixes
from hf_lmtad.recipes.routine import Routines
from hf_lmtad.tokenization.scheme import Scheme

_RECIPES: dict[tuple[str, str], type[Recipe]] = {
    ("route", "default"): Routes,
    ("routine", "default"): Routines,
    ("route", "paper"): PaperRoutes,
    ("routine", "paper"): PaperRoutines,
}


def recipe_for(scheme: Scheme) -> type[Recipe]:
    """A scheme of routes has no strides until it is fitted, nor in a checkpoint of format 1."""
    recipe = _RECIPES[scheme.kind, scheme.recipe]
    return RouteFixes if recipe is Routes and not scheme.strides else recipe
