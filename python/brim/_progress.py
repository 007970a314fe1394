"""Progress bars: the only thing that brim prints."""

import sys
from typing import TYPE_CHECKING, Any

from ._arguments import as_bool

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(wanted: bool | None, **options: Any) -> "tqdm[Any]":
    """With `wanted` None, the bar shows only where a person is watching."""
    from tqdm import tqdm

    if wanted is None:
        wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(disable=not as_bool(wanted, "progress"), dynamic_ncols=True, **options)
