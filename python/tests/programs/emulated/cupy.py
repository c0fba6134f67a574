"""As much of CuPy as the tests use, on the emulated GPU, which must be preloaded."""

import array
import ctypes
import math
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import isomem

_process = ctypes.CDLL(None)
_CODES = {"int64": ("q", "<i8"), "float32": ("f", "<f4")}
_DEFAULT_KIND = 4


def _call(name, *arguments):
    wide = [ctypes.c_uint64(value) if type(value) is int else value for value in arguments]
    status = getattr(_process, name)(*wide)
    assert status == 0, f"{name} gave {status}"


def _make(name, *arguments):
    """For a call whose first argument is its result."""
    result = ctypes.c_uint64()
    _call(name, ctypes.byref(result), *arguments)
    return result.value


class Stream:
    def __init__(self, non_blocking=False, null=False):
        self.ptr = 0 if null else _make("cudaStreamCreateWithFlags", int(non_blocking))

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *error):
        _streams.pop()

    def synchronize(self):
        _call("cudaStreamSynchronize", self.ptr)

    def is_capturing(self):
        _call("cudaStreamIsCapturing", self.ptr, ctypes.byref(status := ctypes.c_int()))
        return bool(status.value)

    def begin_capture(self):
        _call("cudaStreamBeginCapture", self.ptr, 0)

    def end_capture(self):
        _call("cudaStreamEndCapture", self.ptr, ctypes.byref(graph := ctypes.c_uint64()))
        ready = _make("cudaGraphInstantiate", graph, 0)
        return SimpleNamespace(launch=lambda: _call("cudaGraphLaunch", ready, _streams[-1].ptr))


_streams = [Stream(null=True)]
cuda = SimpleNamespace(
    Stream=Stream,
    get_current_stream=lambda device_id=-1: _streams[-1],
    runtime=SimpleNamespace(
        getDevice=lambda: _make("cudaGetDevice"),
        setDevice=lambda number: _call("cudaSetDevice", number),
        getDeviceCount=lambda: _make("cudaGetDeviceCount"),
    ),
)


class ndarray:
    """It has one dimension, and its memory is never freed."""

    def __init__(self, address, length, dtype, step=1, owner=None):
        self._address, self._length, self._step, self._owner = address, length, step, owner
        self.dtype, self._itemsize = dtype, int(_CODES[dtype][1][2:])
        self.device = SimpleNamespace(id=cuda.runtime.getDevice())

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "data": (self._address, False),
            "shape": (self._length,),
            "strides": None if self._step == 1 else (self._step * self._itemsize,),
            "typestr": _CODES[self.dtype][1],
            "stream": _streams[-1].ptr or 1,
        }

    def __getitem__(self, part):
        chosen = range(self._length)[part]
        start = self._address + chosen.start * self._itemsize
        return ndarray(start, len(chosen), self.dtype, chosen.step, self._owner)

    def __setitem__(self, part, value):
        to = self[part]
        _copy(to._address, value._address, to._length * to._itemsize)

    def tolist(self):
        values = array.array(_CODES[self.dtype][0], [0] * self._length)
        _copy(values.buffer_info()[0], self._address, self._length * self._itemsize)
        _streams[-1].synchronize()
        return values.tolist()


def _copy(dest, source, size):
    _call("cudaMemcpyAsync", dest, source, size, _DEFAULT_KIND, _streams[-1].ptr)


def asarray(given, dtype=None):
    if interface := getattr(given, "__cuda_array_interface__", None):
        assert interface["strides"] is None and interface["stream"] != 0
        dtype = next(name for name, (_, text) in _CODES.items() if text == interface["typestr"])
        return ndarray(interface["data"][0], math.prod(interface["shape"]), dtype, owner=given)
    values = array.array(_CODES[dtype][0], given)
    size = len(values) * values.itemsize
    _copy(address := _make("cudaMalloc", size), values.buffer_info()[0], size)
    return ndarray(address, len(values), dtype)


def zeros(length, dtype):
    return asarray([0] * length, dtype)


def from_dlpack(given):
    assert "dltensor" in repr(given.__dlpack__(stream=_streams[-1].ptr or 1))
    return asarray(given)


class RawKernel:
    """clang compiles it, where CuPy has NVRTC."""

    def __init__(self, code, name, options=()):
        compiler = Path(isomem.__file__).parent / "bin/oshc++"
        with tempfile.TemporaryDirectory() as folder:
            source, ptx = Path(folder, "kernel.cu"), Path(folder, "kernel.ptx")
            source.write_text(code)
            command = [compiler, "--emulate", "-ptx", *options, source, "-o", ptx]
            subprocess.run(["env", "-u", "LD_PRELOAD", *command], check=True)
            module = _make("cuModuleLoad", bytes(ptx))
        self._kernel = _make("cuModuleGetFunction", module, name.encode())

    def __call__(self, grid, block, args):
        values = [ctypes.c_int64(getattr(value, "_address", value)) for value in args]
        places = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = *grid, 1, 1, *block, 1, 1
        _call("cuLaunchKernel", self._kernel, *shape, 0, _streams[-1].ptr, places, 0)
