"""The part of mxnet_agreement.py that runs seeded random array programs on both libraries.

A program is a few lines of Python. After each line, every array so far is compared: its values,
shape and dtype. So a view where MXNet has a copy shows when a later line writes to it. The real
MXNet's interpreter, which is Python 3.8, runs this file to record its side.
"""

import collections
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

DTYPES = ["float32"] * 5 + ["uint8"] * 3 + ["int32", "int32", "float64", "int64", "float16", "int8"]
NUMBERS = ["0", "1", "2", "3", "-2", "7", "255", "300", "0.5", "2.0", "-1.25", "127.5", "True"]
NUMBERS += ["np.float64(1.5)", "np.float32(2.5)", "np.int64(2)", "np.sqrt(4)"]
ARITHMETIC = ["+", "-", "*", "/", "%"]
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}
LINES = 8

SAME = "The same values, shapes, dtypes and sharing"
ROUNDING = "The same but for the last bits of a float"
TRUE_VALUE = "The true value, where MXNet rounds to bytes"
BOTH_RAISE, WE_RAISE, THEY_RAISE = "Both raise", "Only recfeed raises", "Only MXNet raises"
CRASH, DIFFERENT = "MXNet's process dies", "Any other difference"


def literal(rng, shape, dtype):
    steps = rng.choice([4, 40])
    quarters = np.array([rng.randint(-steps, steps) for _ in range(int(np.prod(shape)))])
    values = quarters / 4 if "float" in dtype else quarters * 6 % 256 if "u" in dtype else quarters
    return f"nd.array({values.reshape(shape).tolist()}, dtype={dtype!r})"


def random_key(rng, shape):
    def part(side):
        def bound():
            return rng.choice(["", "", rng.randint(-side, side)])

        position, positions = rng.randrange(-side, side), rng.choices(range(side), k=2)
        span = f"{bound()}:{bound()}"
        plain = [position, position, ":", ":", span, span, f"{span}:{rng.choice([-1, 2])}"]
        fancy = [positions, f"nd.array({positions})", f"np.array({positions})", "::-1"]
        return str(rng.choice(plain if rng.random() < 0.8 else fancy))

    count = rng.randint(1, len(shape))
    is_last = rng.random() < 0.2
    parts = ["..."] * is_last + [part(s) for s in (shape[-count:] if is_last else shape[:count])]
    if rng.random() < 0.1:
        parts.insert(rng.randint(0, len(parts)), "None")
    return ", ".join(parts)


def random_line(rng, arrays):
    """A new array, or a change to one that there is."""
    x, pick = rng.choice(list(arrays)), rng.choice
    shape, dtype = arrays[x].shape, arrays[x].dtype.name
    count, key, number = len(shape), random_key(rng, shape), pick(NUMBERS)
    axis, flag = rng.randrange(-count, count), pick([False, True])
    order = tuple(rng.sample(range(count), count))
    axes = pick([None, axis, axis, order[: rng.randint(0, count)]])
    alike = [name for name, array in arrays.items() if array.shape == shape]
    y = pick([pick(alike), literal(rng, [pick([1, side]) for side in shape][axis:], dtype)])
    other, operator = pick([y, number]), pick(ARITHMETIC + COMPARISONS)
    groups = [[0], [0], [1], [2], [-1], [-1], [-2], [-3], [-4, 1, -1], [-4, -1, 2]]
    codes = tuple(code for group in rng.choices(groups, k=rng.randint(1, 3)) for code in group)
    low, high = sorted(rng.sample([-300, -1, 0, 0.5, 2, 6.0, 100, 255], 2))
    # Among more than 16 values, MXNet leaves the order of equal ones to chance.
    sort = pick(["sort", "argsort"]) if arrays[x].size <= 16 else "sort"

    def call(name, arguments=""):
        return pick([f"{x}.{name}({arguments})", f"nd.{name}({x}, {arguments})"])

    if rng.random() < 0.25:
        sign = pick(ARITHMETIC)
        if "[" in key:  # beside a list, a negative position makes MXNet write outside the array
            key = "[0]" if "-" in key or "None" in key else key
        writes = [f"{x}[{key}] = {rng.randrange(9)}", f"{x}[{key}][:] = 5", f"{x}[:] = {y}"]
        writes += [f"{x} {sign}= {other}", f"{x}[{key}] {sign}= {number}", f"{x} **= 2"]
        return pick([*writes, f"{x}[{key}] = {y}.max()", f"{x}.asnumpy()[...] = 1"])
    values = [
        *[f"{x}[{key}]"] * 6,
        *[f"{x} {operator} {other}", f"{other} {operator} {x}"] * 4,
        *[call(pick(["sum", "mean", "min", "max"]), f"{axes}, {flag}, {rng.random() < 0.2}")] * 3,
        f"{x}.prod(axis={axis})",
        call(pick(["argmax", "argmin"]), f"axis={pick([None, axis])}, keepdims={flag}"),
        f"{x}.{sort}(axis={pick([None, axis])}, is_ascend={flag})",
        *[f"{x}.reshape({codes})", f"{x}.reshape(shape={codes[::-1]}, reverse=True)"] * 2,
        f"nd.reshape({x}, {pick([-1, (0, -1), (0, -2)])})",
        f"{x}.{pick(['flatten', 'squeeze'])}(inplace={flag})",
        f"{x}.expand_dims({axis}, inplace={flag})",
        call(pick(["squeeze", "expand_dims", "flip"]), f"axis={axis}"),
        call("transpose", pick(["", f"axes={order}"])),
        call("swapaxes", f"{order[0]}, {order[-1]}"),
        call("slice_axis", f"{axis}, {rng.randint(-1, 1)}, {pick([None, 1, 2, -1])}"),
        call("split", f"{pick([2, 3])}, {axis}") + "[-1]",
        call("repeat", f"2, axis={pick([None, axis])}"),
        call("tile", pick(["2", "(2, 1)"])),
        call("clip", f"{low}, {high}"),
        call("one_hot", pick(["4", "3, 0.9, 0.05", "2, dtype='int32'"])),
        call(pick(["round", "floor", "abs"])),
        f"{x}.take(nd.array([0, {rng.randint(-4, 4)}]), {axis}, {pick(['clip', 'wrap'])!r})",
        pick([f"-{x}", f"abs({x})", f"{x} ** 2", f"abs({x}) ** 0.5", f"{x}.abs().sqrt()"]),
        pick([f"{x}.T", f"{x}.copy()", f"nd.array({x})", f"list({x})[-1]", f"{x}.flatten()"]),
        f"abs({x}).clip(0, 100).astype({pick(DTYPES)!r})",
        f"{x}.astype({dtype!r}, copy={flag})",
        f"{x}.as_in_context(mx.cpu())",
        f"nd.{pick(['maximum', 'minimum'])}({x}, {other})",
        f"nd.where({x} > 1, {x}, {pick(alike)})",
        pick([f"nd.stack({x}, {y}, axis={axis})", f"nd.concat({x}, {y}, dim={axis})"]),
        pick([f"nd.dot({x}, {x}.T)", f"nd.zeros_like({x})", f"nd.concatenate([{x}, {y}])"]),
        f"mx.gluon.utils.split_and_load({x}, [mx.cpu()] * 2, {order[0]}, {flag})[{int(flag)}]",
        f"nd.array([len({x}), {x}.size, {x}.ndim, bool({x}.max()), {x}.min().asscalar()])",
    ]
    return f"v{len(arrays)} = {pick(values)}"


class Scope:
    """The variables of one program."""

    def __init__(self, mx):
        self.modules, self.arrays = {"mx": mx, "nd": mx.nd, "np": np}, {}

    def run(self, line):
        """Every array after that line, or the exception."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(line, self.modules, self.arrays)
            return {name: array.asnumpy() for name, array in self.arrays.items()}
        except Exception as error:
            return type(error).__name__


def random_program(mx, rng):
    """Lines, each with what recfeed makes of it."""
    scope, shape = Scope(mx), [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
    line, steps = f"v0 = {literal(rng, shape, rng.choice(DTYPES))}", []
    while len(steps) < LINES:
        state = scope.run(line)
        if isinstance(state, str):
            return [*steps, (line, state)]
        if not all(0 < array.size < 2000 and array.ndim < 6 for array in state.values()):
            break  # MXNet takes a side of 0 as unknown, and has no arithmetic for more axes
        steps.append((line, state))
        if not all(np.abs(array.astype(float)).max() < 2**24 for array in state.values()):
            break  # as an integer, such a value is undefined
        line = random_line(rng, state)
    return steps


def record(mx, lines):
    """Each line's arrays, and what the line gives if bytes are first made float32."""
    scope, state, records = Scope(mx), {}, []
    for line in lines:
        true_state = None
        if any(array.itemsize == 1 for array in state.values()):
            wide = Scope(mx)
            for name, array in state.items():
                dtype = "float32" if array.itemsize == 1 else array.dtype
                wide.arrays[name] = mx.nd.array(array, dtype=dtype)
            true_state = wide.run(re.sub("'u?int8'", "'float32'", line))
        state = scope.run(line)
        records.append((state, true_state))
        if isinstance(state, str):
            break
    return records


def as_peer():
    """Some lines, such as dividing integers by 0, kill MXNet. So it works in child processes."""
    import mxnet as mx

    programs, number = json.loads(Path("programs.json").read_text()), 0
    while number < len(programs):
        if not os.fork():
            for index in range(number, len(programs)):
                signal.alarm(5)
                Path(f"{index}.pickle").write_bytes(pickle.dumps(record(mx, programs[index])))
            os._exit(0)
        os.wait()
        while Path(f"{number}.pickle").exists():
            number += 1
        number += 1


def is_close(ours, theirs):
    tolerance = TOLERANCES.get(theirs.dtype.name, 0)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, tolerance, tolerance, True)


def verdict(ours, theirs, true_state):
    if isinstance(ours, str):
        return BOTH_RAISE if isinstance(theirs, str) else WE_RAISE
    if isinstance(theirs, str):
        return THEY_RAISE
    result = SAME
    for name, array in ours.items():
        if array.dtype == theirs[name].dtype and is_close(array, theirs[name]):
            result = result if np.array_equal(array, theirs[name], equal_nan=True) else ROUNDING
            continue
        is_bytes = theirs[name].itemsize == 1 and isinstance(true_state, dict)
        is_exempt = is_bytes and array.dtype in (np.float32, theirs[name].dtype)
        return TRUE_VALUE if is_exempt and is_close(array, true_state[name]) else DIFFERENT
    return result


def compare(mx, python, count, rng):
    """Print the table, and return whether any line differs in silence."""
    programs = [random_program(mx, rng) for _ in range(count)]
    Path("programs.json").write_text(json.dumps([[line for line, _ in p] for p in programs]))
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    subprocess.run([python, "-I", __file__], env=environment, check=True, capture_output=True)
    counts = collections.Counter()
    for index, program in enumerate(programs):
        if not (path := Path(f"{index}.pickle")).exists():
            counts[CRASH] += 1
            continue
        records = pickle.loads(path.read_bytes())
        for number, (_, ours) in enumerate(program):
            result = verdict(ours, *records[number])
            counts[result] += 1
            if result == DIFFERENT:
                print("DIFFERENT:", *(line for line, _ in program[: number + 1]), sep="\n    ")
            if result != SAME:
                break
    print("| Lines of array code | Count |\n|---|--:|")
    for name in (SAME, ROUNDING, TRUE_VALUE, BOTH_RAISE, WE_RAISE, THEY_RAISE, CRASH, DIFFERENT):
        print(f"| {name} | {counts[name]:,} |")
    return counts[DIFFERENT] > 0


if __name__ == "__main__":
    sys.exit(as_peer())
