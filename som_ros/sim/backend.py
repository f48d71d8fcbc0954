"""Loads Sionna RT on the CPU, with an LLVM that works."""

from __future__ import annotations

import ctypes.util
import os

from som_ros.core.errors import SomError

# Dr.Jit would otherwise take whichever LLVM it finds first, and 15 and 16 abort in the solver.
if _llvm := ctypes.util.find_library("LLVM-19"):
    os.environ.setdefault("DRJIT_LIBLLVM_PATH", _llvm)

import drjit as dr
import mitsuba as mi

if dr.detail.llvm_version()[0] < 19:
    raise SomError(
        "the simulator needs LLVM 19: install libllvm19, or point DRJIT_LIBLLVM_PATH at libLLVM.so.19.1"
    )

# Always the CPU, so that a seed gives the same recording with and without a GPU.
mi.set_variant("llvm_ad_mono_polarized")

import sionna.rt as rt  # noqa: E402

__all__ = ["dr", "mi", "rt"]
