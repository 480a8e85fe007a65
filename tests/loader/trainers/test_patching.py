"""Accelerate's functions are wrapped in place. Another library may have decorated them before."""

import inspect

from recfeed._loader.trainers.patching import _wrap_in_place


def test_a_closure_keeps_its_identity_its_defaults_and_its_signature():
    offset = 100

    def add(first, second=20, *, third=3):
        return offset + first + second + third

    imported_earlier, signature = add, inspect.signature(add)
    _wrap_in_place(add, lambda original, *args, **options: -original(*args, **options))
    assert (imported_earlier(0), imported_earlier(first=1, second=0, third=0)) == (-123, -101)
    assert str(inspect.signature(add)) == str(signature)
