"""Whether the program's framework can use the card at all."""

import re
import sys

from .. import card
from ..patching import Library


def check_pytorch(pytorch: Library) -> None:
    torch = pytorch.module
    if torch.version.cuda is None:
        card.note("why_unused", f"PyTorch {torch.__version__} was built without CUDA")
        return
    if int(torch.version.cuda.partition(".")[0]) not in (12, 13):
        # Its device properties would be read with the wrong layout.
        complaint = f"the virtual GPU needs PyTorch for CUDA 12 or 13, not {torch.version.cuda}"
        card.note("why_unused", complaint)
        sys.exit(1)

    def check_kernels() -> None:
        built_for = (torch._C._cuda_getArchFlags() or "").split()
        if built_for and not any(_runs_on(target, card.capability()) for target in built_for):
            card.note(
                "no_kernels",
                f"PyTorch {torch.__version__} has no kernels for sm_{card.capability()}, "
                f"only for {' '.join(built_for)}",
            )

    torch.cuda._lazy_call(pytorch.guarded(check_kernels))


def _runs_on(target: str, capability: int) -> bool:
    """Machine code ("sm_86") runs on later cards of its generation, and PTX on all later ones."""
    number = int(re.sub(r"\D", "", target))
    same_generation = number // 10 == capability // 10
    return number <= capability and (same_generation or target.startswith("compute_"))


# These two carry a CUDA runtime of their own, which nothing can stand in for.
def note_jax(_: Library) -> None:
    card.note("why_unused", "JAX cannot use a virtual card")


def note_tensorflow(_: Library) -> None:
    card.note("why_unused", "TensorFlow cannot use a virtual card")
