"""The interactive page of a schedule, for a file or a notebook."""

from __future__ import annotations

import html
from dataclasses import dataclass, field

from tutti import _native
from tutti._native import Topology
from tutti._reports import Target
from tutti._schedule import Schedule, StrPath, to_source, topology_for


@dataclass(frozen=True)
class View:
    """The page that `tutti view` writes. A notebook shows it `height` pixels tall."""

    html: str = field(repr=False)
    height: int

    def save(self, path: StrPath) -> None:
        """Writes the page, completely or not at all."""
        _native.write_file(path, self.html)

    def _repr_html_(self) -> str:
        # The frame keeps the page's ids, styles and scripts apart from the notebook's, and from
        # those of other views. The page's controls are a form.
        return (
            '<iframe title="tutti view" sandbox="allow-scripts allow-forms" '
            f'style="width:100%;height:{self.height:d}px;border:1px solid #d9dee6" '
            f'srcdoc="{html.escape(self.html)}"></iframe>'
        )


def view(
    schedule: Schedule | StrPath,
    topology: Topology | StrPath | None = None,
    *,
    bytes: int | str | None = None,
    target: Target = "tutti",
    block_bandwidth: float | None = None,
    height: int = 640,
) -> View:
    """Draws a schedule's link loads, timeline and errors. A file need not pass verification.

    The topology defaults to the schedule's own, or else to a fully connected one. `bytes` defaults
    to 1 MiB, or to a size at which the schedule hangs.
    """
    model = _native.CostModel(target, block_bandwidth)
    page = _native.view(to_source(schedule), topology_for(schedule, topology), model, bytes)
    return View(page, height)
