// The loop of runner/engine/watch.py. It runs before every minibatch, where Python would be too
// slow.
#pragma once

#include <pybind11/pybind11.h>

namespace runner {

// Each entry is (source, key, expected). Where the source is a dict, the value is source[key], or
// `missing`; otherwise it is source(key). Returns the place of the first entry, from `start` on,
// whose value is not the expected one, or -1.
inline Py_ssize_t first_changed(const pybind11::list& entries, Py_ssize_t start,
                                const pybind11::object& missing) {
  namespace py = pybind11;
  for (Py_ssize_t i = start < 0 ? 0 : start; i < PyList_GET_SIZE(entries.ptr()); ++i) {
    const auto entry = py::reinterpret_borrow<py::object>(PyList_GET_ITEM(entries.ptr(), i));
    if (!PyTuple_Check(entry.ptr()) || PyTuple_GET_SIZE(entry.ptr()) != 3)
      throw py::type_error("an entry must be a tuple of three");
    PyObject *source = PyTuple_GET_ITEM(entry.ptr(), 0), *key = PyTuple_GET_ITEM(entry.ptr(), 1);
    PyObject* expected = PyTuple_GET_ITEM(entry.ptr(), 2);
    const auto value =
        PyDict_Check(source)
            ? py::reinterpret_borrow<py::object>(PyDict_GetItemWithError(source, key))
            : py::reinterpret_steal<py::object>(PyObject_CallOneArg(source, key));
    if (!value) PyErr_Clear();  // whatever can no longer be read is missing
    PyObject* found = value ? value.ptr() : missing.ptr();
    if (found == expected) continue;
    // Plain values may be equal without being the same object. Tensors must be the same.
    const bool plain = PyFloat_Check(found) || PyLong_Check(found) || PyUnicode_Check(found) ||
                       PyBytes_Check(found);
    if (!plain || Py_TYPE(found) != Py_TYPE(expected)) return i;
    const int equal = PyObject_RichCompareBool(found, expected, Py_EQ);
    if (equal < 0) throw py::error_already_set();
    if (!equal) return i;
  }
  return -1;
}

}  // namespace runner
