// The comparison loop of runner/engine/watch.py. It runs before every minibatch, so it is in C++.
#pragma once

#include <pybind11/pybind11.h>

#include <vector>

namespace runner {

class Expectations {
 public:
  using Object = pybind11::object;

  // Each entry is (source, key, expected). Its value is source[key] where the source is a dict,
  // len(key) where it is None, and otherwise source(key). What cannot be read is `missing`.
  Expectations(const std::vector<std::tuple<Object, Object, Object>>& entries, Object missing)
      : missing_(std::move(missing)) {
    for (const auto& [source, key, expected] : entries) {
      const Py_ssize_t length = source.is_none() ? expected.cast<Py_ssize_t>() : 0;
      entries_.push_back({source, key, expected, length, PyDict_Check(source.ptr()) != 0});
    }
  }

  // The index of the first entry, from `start` on, whose value is not the expected one, or -1.
  Py_ssize_t first_changed(size_t start) const {
    for (size_t i = start; i < entries_.size(); ++i) {
      if (!holds(entries_[i])) return Py_ssize_t(i);
    }
    return -1;
  }

  // The entries lead back to their owner, so Python's collector must see them.
  static void join_collector(PyHeapTypeObject* heap_type) {
    PyTypeObject& type = heap_type->ht_type;
    type.tp_flags |= Py_TPFLAGS_HAVE_GC;
    type.tp_traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      if (!pybind11::detail::is_holder_constructed(self)) return 0;
      for (const Entry& entry : pybind11::handle(self).cast<const Expectations&>().entries_) {
        for (const Object* held : {&entry.source, &entry.key, &entry.expected})
          Py_VISIT(held->ptr());
      }
      return 0;
    };
  }

 private:
  struct Entry {
    Object source, key, expected;
    Py_ssize_t length;
    bool in_dict;
  };

  bool holds(const Entry& entry) const {
    PyObject *source = entry.source.ptr(), *key = entry.key.ptr(), *expected = entry.expected.ptr();
    if (source == Py_None) return pybind11::len(entry.key) == size_t(entry.length);
    PyObject* found =
        entry.in_dict ? PyDict_GetItemWithError(source, key) : PyObject_CallOneArg(source, key);
    const auto result = pybind11::reinterpret_steal<Object>(entry.in_dict ? nullptr : found);
    if (!found) PyErr_Clear(), found = missing_.ptr();
    if (found == expected) return true;
    // Plain values may be equal without being the same object. Tensors must be the same.
    const bool plain = PyLong_Check(found) || PyFloat_Check(found) || PyUnicode_Check(found) ||
                       PyBytes_Check(found);
    return plain && Py_TYPE(found) == Py_TYPE(expected) &&
           entry.expected.equal(pybind11::handle(found));
  }

  std::vector<Entry> entries_;
  Object missing_;
};

}  // namespace runner
