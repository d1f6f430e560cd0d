#pragma once

#include "xla/ffi/api/c_api.h"

extern "C" XLA_FFI_Error* jaxops_resize_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_fused_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_stage_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_line_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_cumsum_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_copy_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_overlap_add_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_cross_entropy_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_cross_entropy_gradient_v1(XLA_FFI_CallFrame* frame);
extern "C" XLA_FFI_Error* jaxops_resize_argmax_v1(XLA_FFI_CallFrame* frame);
