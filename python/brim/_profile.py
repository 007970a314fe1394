"""A profile's dealings with the frameworks that it was measured on, and with matplotlib."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _core, _devices, _reports, frameworks
from ._arguments import as_int, as_path
from ._errors import Error

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Profile(_core.Profile):
    """What batches of each size and length cost: an upper bound from measurements, not a fit.

    `calibrate` makes one. Printed, it shows the device's account and a table of batch sizes.
    """

    def __init__(self, measured: _core.Profile | None = None, *_: object, **__: object) -> None:
        if not isinstance(measured, _core.Profile):
            raise TypeError("a Profile comes from brim.calibrate or Profile.load")
        super().__init__(measured)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the profile as JSON. A file that is there is replaced, in one step."""
        _core.save_profile(self, as_path(path))

    @staticmethod
    def load(path: str | os.PathLike[str], *, device: object = None) -> "Profile":
        """Read a saved profile. Its budget is lowered if less memory is available now.

        A profile of one GPU is applied to `device`, which by default is the current GPU.

        Raises:
            Error: If it is damaged, or was measured on another card, with another version of the
                framework or with other allocator settings.
        """
        path = as_path(path)
        profile = Profile(_core.load_profile(path))
        _core.move_to(profile, _devices.name_of(device))
        devices = _devices_of(profile)
        if any(name != "cpu" and ":" not in name for name in devices):
            raise Error(f"cannot load {path}: its list of devices is damaged. Calibrate again.")
        now = _cards(devices) | frameworks.conditions(_core.conditions_of(profile))
        _core.require_conditions(profile, now, path)
        for name in devices:
            memory = _devices.memory(name)
            _core.lower_budget(profile, name, memory.available, memory.allocated or 0)
        return profile

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the account, and the largest batch at each length. Save it to `path` if given."""
        return _reports.plot_profile(self, path)

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[Callable[[str], "Profile"], tuple[str]]:
        return _unpickle, (_core.profile_to_json(self),)


def measured_here(measured: _core.Profile) -> Profile:
    """The profile, stamped with what its measurements depend on."""
    profile = Profile(measured)
    devices = _devices_of(profile)
    names = [name for each in frameworks.loaded() for name in each.condition_names(devices)]
    _core.set_conditions(profile, _cards(devices) | frameworks.conditions(names))
    return profile


def require_profile(value: object, *, optional: bool = False) -> None:
    if not isinstance(value, Profile) and not (optional and value is None):
        raise TypeError(
            f"profile must come from brim.calibrate or Profile.load, got {type(value).__name__}"
        )


def as_length(returned: object) -> int:
    return as_int(returned, "what `length` returns")


def usual_length(profile: Profile | None) -> int:
    """With no `length`, every item counts as the longest that the profile was made for."""
    return (profile and profile.max_length) or 1


def lengths_of(
    items: Sequence[Any], length: Callable[[Any], int] | None, profile: Profile | None
) -> list[int]:
    return [as_length(length(item)) if length else usual_length(profile) for item in items]


def _unpickle(text: str) -> Profile:
    return Profile(_core.profile_from_json(text))


def _devices_of(profile: Profile) -> list[str]:
    return [name.partition(" ")[0] for name in _core.devices_of(profile)]


def _cards(devices: list[str]) -> dict[str, str]:
    gpus = [device for device in devices if device != "cpu"]
    names = {each.id: each.name for each in _devices.devices()} if gpus else {}
    return {_core.card_condition(device): names.get(device, "absent") for device in gpus}
