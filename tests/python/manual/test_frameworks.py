"""docs/frameworks.md: a profile that is made in a process of its own is of use in the caller."""

from support.manual import program
from support.running import python

ASSUMED = """
import resource, brim

resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))

def make_step():
    return lambda batch_size, length: b"x" * (batch_size * length * 4096)
"""


def test_a_profile_is_made_elsewhere(tmp_path):
    code = ASSUMED + program("frameworks") + "print(profile.batch_size(512))"
    assert 30 <= int(python(code, cwd=tmp_path).stdout) < 100  # an item is 2 MiB
