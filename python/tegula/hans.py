"""HANS, the lossless float format of Ascend's HansEncode and HansDecode operators.

The top byte of each element is replaced by its rank in `pdf` and bit-packed into `fixed`. What does
not fit there spills into `var`, and the other bytes go to `mantissa`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, SupportsIndex

import numpy as np

from . import _core
from ._arguments import ShapeLike, dtype_of, integer, optional_integer, shape_of
from ._core import DType, View
from ._frameworks import CPU, Array, Shape, check_same_device, framework_of

__all__ = ["Encoded", "Sizes", "decode", "encode", "safe_sizes", "used_bytes"]

_ENCODE, _DECODE = "hans.encode", "hans.decode"
_INT32, _UINT8 = DType.int32, DType.uint8
_PDF_SHAPE = (256,)
_HEADER_BYTES = 512


class Encoded(NamedTuple):
    """The coded form of an array. It does not record the dtype, the shape or `reshuff`."""

    pdf: Array
    mantissa: Array
    fixed: Array
    var: Array


class Sizes(NamedTuple):
    """Bytes in each of the three byte buffers."""

    mantissa: int
    fixed: int
    var: int


def encode(
    x: Array,
    *,
    pdf: Array | None = None,
    reshuff: bool = False,
    fixed_bytes: SupportsIndex | None = None,
    var_bytes: SupportsIndex | None = None,
    max_cores: SupportsIndex = 48,
    out: Sequence[Array | None] | None = None,
) -> Encoded:
    """Codes `x` as Ascend's HansEncode does, byte for byte.

    Args:
        x: A bfloat16, float16 or float32 array with any shape and strides.
        pdf: 256 int32 counts of the top bytes, which are only read. They need not match `x`: stale
            counts cost size, never correctness. By default they are counted from `x`.
        reshuff: Whether the streams are packed together. Nothing spills then.
        fixed_bytes: The size of `fixed`. The default is just so large that nothing spills.
        var_bytes: The size of `var`. The default is just what spills.
        max_cores: The most streams, from 1 to 56. It changes the bytes.
        out: `(pdf, mantissa, fixed, var)` to write into, with None for any that is to be made.
            The last three may have any dtype; `safe_sizes` gives their sizes. For a CUDA array,
            `var` may be pinned host memory, which is complete once the stream is synchronized.

    Returns:
        `(pdf, mantissa, fixed, var)`. Those that were made are int32 and uint8 arrays of the type
        of `x`, on its device, with 0 in the bytes that the format leaves undefined.

    Raises:
        ValueError: A buffer is too small, and the message gives the size needed; or an argument is
            out of range. Nothing was written.
        TypeError: The dtype of `x` or `pdf` is not supported.
    """
    if out is not None and (not isinstance(out, tuple | list) or len(out) != 4):
        raise TypeError(f"{_ENCODE}: out must be a tuple (pdf, mantissa, fixed, var)")
    given = Encoded(*(out or [None] * 4))
    max_cores = integer(_ENCODE, "max_cores", max_cores)
    framework = framework_of(x)
    context = framework.context(x)
    view = framework.view(x)
    mantissa_bytes = _core.hans_safe_sizes(view.shape, view.dtype, False, max_cores, None)[0]

    counts = _Buffer("pdf", x, given.pdf)
    given_counts = None if pdf is None else _input_view(_ENCODE, "pdf", pdf, x)
    mantissa = _Buffer("mantissa", x, given.mantissa)
    fixed = _Buffer("fixed", x, given.fixed, fixed_bytes)
    var = _Buffer("var", x, given.var, var_bytes)
    if context is not CPU:
        size = _core.hans_encode_workspace_bytes(view, context.device)
        framework.reserve_workspace(x, context, size)
    _core.hans_encode(
        view,
        counts.view or given_counts or counts.make(_PDF_SHAPE, _INT32),
        mantissa.view or mantissa.empty(mantissa_bytes),
        fixed.view,
        var.view,
        None if fixed.view else fixed.empty if reshuff else fixed.zeros,
        None if var.view else var.empty,
        pdf is None,
        bool(reshuff),
        max_cores,
        given_counts if counts.view else None,
        context,
    )
    if counts.view:
        pdf = counts.result()
    return Encoded(pdf, mantissa.result(), fixed.result(), var.result())


def decode(
    pdf: Array,
    mantissa: Array,
    fixed: Array,
    var: Array,
    *,
    dtype: object = None,
    shape: ShapeLike | None = None,
    reshuff: bool = False,
    out: Array | None = None,
) -> Array:
    """Restores the array that `encode`, or Ascend's HansEncode, coded.

    Args:
        pdf: The 256 int32 counts that it was coded with.
        mantissa, fixed, var: Contiguous arrays of any dtype. Without `reshuff`, `fixed` must have
            the size that it had then. With CUDA arrays, `var` may be pinned host memory.
        dtype, shape: Those of the original. They may be left out if `out` is given.
        reshuff: As it was passed to `encode`.
        out: A contiguous array to write into.

    Returns:
        `out`, or a new array of the type of `mantissa`, on its device.

    Raises:
        CorruptData: The buffers break a rule of the format, or do not suit the dtype and shape;
            `out` may be partly written. The format has no checksum, so other damage gives wrong
            values.
    """
    framework = framework_of(mantissa)
    context = framework.context(mantissa)
    buffers = [
        _input_view(_DECODE, name, buffer, mantissa)
        for name, buffer in zip(Encoded._fields, (pdf, mantissa, fixed, var), strict=True)
    ]
    if out is not None:
        check_same_device(_DECODE, "out", out, mantissa)
        output, view = out, framework_of(out).output_view(out)
        _check_agrees(view, dtype, shape)
    elif dtype is None or shape is None:
        raise TypeError(f"{_DECODE}: the buffers do not record dtype and shape; pass both, or out")
    else:
        extents, element = shape_of(_DECODE, shape), dtype_of(dtype)
        # Refuses a shape that the format cannot hold, before memory is asked for.
        _core.hans_decode_workspace_bytes(_core.view_to_plan(element, extents), context.device)
        output, view = framework.empty(mantissa, extents, element)
    if context is not CPU:
        size = _core.hans_decode_workspace_bytes(view, context.device)
        framework.reserve_workspace(mantissa, context, size)
    _core.hans_decode(buffers[0], buffers[1], buffers[2], buffers[3], view, bool(reshuff), context)
    return framework.result(mantissa, output) if out is None else out


def safe_sizes(
    shape: ShapeLike,
    dtype: object,
    *,
    reshuff: bool = False,
    fixed_bytes: SupportsIndex | None = None,
    max_cores: SupportsIndex = 48,
) -> Sizes:
    """Sizes for `encode`'s `out` with which it succeeds, whatever the data and the pdf are.

    Without `fixed_bytes`, `fixed` is so large that nothing spills. With it, `var` takes the worst
    case. Under `reshuff` nothing spills, and `fixed_bytes` is ignored.
    """
    call = "hans.safe_sizes"
    fixed_bytes = optional_integer(call, "fixed_bytes", fixed_bytes)
    cores = integer(call, "max_cores", max_cores)
    extents = shape_of(call, shape)
    return Sizes(
        *_core.hans_safe_sizes(extents, dtype_of(dtype), bool(reshuff), cores, fixed_bytes)
    )


def used_bytes(encoded: Sequence[Array]) -> Sizes:
    """The bytes in use in `(pdf, mantissa, fixed, var)`; of `fixed`, the header and the streams.

    `var` may be cut to that size, and under `reshuff` so may `fixed`.
    """
    _, mantissa, fixed, _ = encoded
    mantissa, fixed = _as_array("mantissa", mantissa), _as_array("fixed", fixed)
    header = fixed.reshape(-1)[: _HEADER_BYTES // fixed.dtype.itemsize]
    as_bytes = framework_of(fixed).empty(fixed, (0,), _UINT8)[0].dtype
    return Sizes(mantissa.nbytes, *_core.hans_used_bytes(bytes(header.view(as_bytes).tolist()))[1:])


class _Buffer:
    """One of the encoder's outputs: the caller's, or made beside `like` once its size is known."""

    def __init__(
        self, name: str, like: Array, given: Array | None, size: SupportsIndex | None = None
    ) -> None:
        self._like, self._given = like, given
        self._made: Array = None
        self.view: View | None = None
        if given is not None:
            _check_reach(_ENCODE, name, given, like)
            self.view = framework_of(given).output_view(given)
        if size is None:
            return
        size = integer(_ENCODE, f"{name}_bytes", size)
        if size < 0:
            raise ValueError(f"{_ENCODE}: {name}_bytes is {size}; pass 0 or more")
        if given is None:
            self.zeros(size)
        elif size != given.nbytes:
            raise ValueError(
                f"{_ENCODE}: {name}_bytes is {size}, but the {name} in out has {given.nbytes} "
                f"bytes; leave {name}_bytes out"
            )

    def make(self, shape: Shape, dtype: DType) -> View:
        self._made, self.view = framework_of(self._like).empty(self._like, shape, dtype)
        return self.view

    def empty(self, size: int) -> View:
        return self.make((size,), _UINT8)

    def zeros(self, size: int) -> View:
        view = self.empty(size)
        self._made[...] = 0
        return view

    def result(self) -> Array:
        if self._made is None:
            return self._given
        return framework_of(self._like).result(self._like, self._made)


def _check_reach(call: str, name: str, buffer: Array, like: Array) -> None:
    # Only the CUDA runtime knows every kind of pinned memory, so the library checks a host `var`.
    if name != "var" or framework_of(buffer).card(buffer) is not None:
        check_same_device(call, name, buffer, like)


def _as_array(name: str, buffer: Array) -> Array:
    if isinstance(buffer, bytes | bytearray):  # NumPy would take bytes for one string.
        return np.frombuffer(buffer, np.int32 if name == "pdf" else np.uint8)
    return np.asarray(buffer) if isinstance(buffer, memoryview) else buffer


def _input_view(call: str, name: str, buffer: Array, like: Array) -> View:
    _check_reach(call, name, buffer, like)
    buffer = _as_array(name, buffer)
    return framework_of(buffer).view(buffer)


def _check_agrees(out: View, dtype: object, shape: ShapeLike | None) -> None:
    if dtype is not None and dtype_of(dtype) != out.dtype:
        raise TypeError(f"{_DECODE}: dtype is {dtype}, but out is {out.dtype.name}; pass one")
    if shape is not None and shape_of(_DECODE, shape) != out.shape:
        raise ValueError(f"{_DECODE}: shape is {shape}, but out has shape {out.shape}; pass one")
