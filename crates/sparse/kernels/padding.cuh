// What fills a slot that holds no entry; see `layout.rs`. Such a slot never reads x.
#pragma once
#include "warp.cuh"

constexpr u32 NO_COLUMN = 0xffffffffu;

__device__ inline bool is_padding(double value) { return __double_as_longlong(value) == -1; }
