// Lets a numpy array be passed as a runner::Array, without a copy. Nothing is ever converted: a
// kernel that wrote into a converted copy would lose its result.
#pragma once

#include <pybind11/numpy.h>

#include "core/array.hpp"

template <class T>
struct pybind11::detail::type_caster<runner::Array<T>> {
  PYBIND11_TYPE_CASTER(runner::Array<T>, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    using Exact = array_t<std::remove_const_t<T>, array::c_style>;
    if (!Exact::check_(source)) return false;
    const auto values = reinterpret_borrow<array>(source);
    if (!std::is_const_v<T> && !values.writeable()) return false;
    if (reinterpret_cast<std::uintptr_t>(values.data()) % alignof(T) != 0) return false;
    value.data = static_cast<T*>(const_cast<void*>(values.data()));
    value.shape.assign(values.shape(), values.shape() + values.ndim());
    value.owner = std::shared_ptr<void>(source.inc_ref().ptr(), [](PyObject* object) {
      const gil_scoped_acquire gil;
      Py_DECREF(object);
    });
    return true;
  }
};
