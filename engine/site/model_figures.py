"""How each model does on mail whose label is known, for choosing between them."""

from functools import lru_cache
from pathlib import Path

import msgspec

from postsift.engine.content.model_files import load_model
from postsift.engine.errors import PostsiftError
from postsift.engine.site import Site
from postsift.engine.training import comparison
from postsift.engine.training.examples import Example

_CORRECTIONS = 200


class Rate(msgspec.Struct):
    wrong: int
    of: int


class Figures(msgspec.Struct):
    """By the model alone. One that was trained on a correction is flattered by it."""

    public_ham_flagged: Rate
    corrected_ham_flagged: Rate
    corrected_spam_missed: Rate


def figures_of(site: Site, names: list[str]) -> dict[str, Figures | None]:
    """None for a model that is damaged, or that this host has not fetched."""
    corrected = site.learning.made_before(float("inf"), _CORRECTIONS)
    examples = tuple(Example(lesson.extract, bool(c.is_spam), None) for c, lesson in corrected)
    return {name: _figures(site.state.model_folder(name), examples) for name in names}


@lru_cache(maxsize=32)
def _figures(folder: Path, examples: tuple[Example, ...]) -> Figures | None:
    try:
        model = load_model(folder)
    except PostsiftError:
        return None
    public = comparison.on_reference(model, model)
    own = comparison.on_held_out(comparison.flags(model, examples), model, examples)
    return Figures(
        Rate(public.new.ham_flagged, public.ham),
        Rate(own.new.ham_flagged, own.ham),
        Rate(own.new.spam_missed, own.spam),
    )
