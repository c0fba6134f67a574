/* Copies between an array with any strides, or chosen rows of one, and contiguous memory. */
#include "native.h"

/* In the order of `Copy` in _buffers.py. */
enum copy_kind { UNPACK, PACK, PUT, GET, PUT_LATER, GET_LATER };

struct walk {
    enum copy_kind copy;
    struct array_layout layout;
    int dimensions;       /* that are walked; the rest are contiguous */
    Py_ssize_t run_bytes; /* of the rest */
    char *packed;         /* moves on with each run */
    int pe;
};

static void find_runs(struct walk *walk, int least)
{
    const struct array_layout *layout = &walk->layout;
    walk->run_bytes = layout->item_bytes;
    for (walk->dimensions = layout->ndim; walk->dimensions > least; walk->dimensions--) {
        int last = walk->dimensions - 1;
        if (layout->strides[last] != walk->run_bytes && layout->shape[last] != 1)
            break;
        walk->run_bytes *= layout->shape[last];
    }
}

static void copy_run(struct walk *walk, char *at)
{
    size_t bytes = (size_t)walk->run_bytes;
    switch (walk->copy) {
    case UNPACK: memcpy(at, walk->packed, bytes); break;
    case PACK: memcpy(walk->packed, at, bytes); break;
    case PUT: shmem_putmem(at, walk->packed, bytes, walk->pe); break;
    case PUT_LATER: shmem_putmem_nbi(at, walk->packed, bytes, walk->pe); break;
    default: shmem_getmem_nbi(walk->packed, at, bytes, walk->pe);
    }
    walk->packed += bytes;
}

/* Copies the dimensions from `first` on, in C's order. */
static void copy_runs(struct walk *walk, char *at, int first)
{
    const struct array_layout *layout = &walk->layout;
    Py_ssize_t places[DIMENSIONS_MAX] = {0};
    for (int i = first; layout->bytes && i >= first;) {
        copy_run(walk, at);
        for (i = walk->dimensions - 1; i >= first; i--) {
            at += layout->strides[i];
            if (++places[i] < layout->shape[i])
                break;
            at -= layout->strides[i] * layout->shape[i];
            places[i] = 0;
        }
    }
}

static bool reaches_all(const struct instance_object *instance, const struct array_layout *layout,
                        int pe)
{
    Py_ssize_t low = 0, high = layout->item_bytes;
    for (int i = 0; i < layout->ndim; i++)
        *(layout->strides[i] < 0 ? &low : &high) += layout->strides[i] * (layout->shape[i] - 1);
    return is_reachable(instance, layout->start + low, layout->bytes ? high - low : 0, pe);
}

static PyObject *strided_repack(PyObject *module, PyObject *args)
{
    (void)module;
    struct walk walk;
    if (!PyArg_ParseTuple(args, "iO&O&", &walk.copy, layout_from, &walk.layout, address_from,
                          &walk.packed))
        return NULL;
    find_runs(&walk, 0);
    WITHOUT_GIL(copy_runs(&walk, walk.layout.start, 0));
    Py_RETURN_NONE;
}

struct rows {
    const int64_t *indices; /* NULL for the whole array */
    const int64_t *pes;     /* NULL if all go to the walk's */
    Py_ssize_t count;
};

static bool check_rows(const struct instance_object *instance, const struct array_layout *layout,
                       const struct rows *rows)
{
    for (Py_ssize_t i = 0; i < rows->count; i++) {
        if (rows->indices[i] < -layout->shape[0] || rows->indices[i] >= layout->shape[0])
            return PyErr_Format(PyExc_IndexError, "rows[%zd] is %lld, and the array has %zd rows",
                                i, (long long)rows->indices[i], layout->shape[0]);
        if (rows->pes && (rows->pes[i] < 0 || rows->pes[i] >= instance->npes))
            return PyErr_Format(PyExc_ValueError, "pe[%zd] is %lld; this job has PEs 0 to %d", i,
                                (long long)rows->pes[i], instance->npes - 1);
    }
    return true;
}

static void transfer(struct walk *walk, const struct rows *rows)
{
    const struct array_layout *layout = &walk->layout;
    find_runs(walk, rows->indices != NULL);
    if (!rows->indices)
        copy_runs(walk, layout->start, 0);
    for (Py_ssize_t i = 0; rows->indices && i < rows->count; i++) {
        int64_t row = rows->indices[i] + (rows->indices[i] < 0 ? layout->shape[0] : 0);
        walk->pe = rows->pes ? (int)rows->pes[i] : walk->pe;
        copy_runs(walk, layout->start + row * layout->strides[0], 1);
    }
    if (walk->copy == GET)
        shmem_quiet();
}

static PyObject *strided_transfer(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    struct walk walk;
    struct rows rows = {0};
    if (!PyArg_ParseTuple(args, "O&iO&O&i|O&O&n", instance_from, &instance, &walk.copy, layout_from,
                          &walk.layout, address_from, &walk.packed, &walk.pe, address_from,
                          &rows.indices, address_from, &rows.pes, &rows.count) ||
        !reaches_all(instance, &walk.layout, walk.pe) || !check_rows(instance, &walk.layout, &rows))
        return NULL;
    WITHOUT_GIL(transfer(&walk, &rows));
    return unless_failed(instance, Py_NewRef(Py_None));
}

PyMethodDef strided_functions[] = {
    {"repack", strided_repack, METH_VARARGS, NULL},
    {"transfer", strided_transfer, METH_VARARGS, NULL},
    {0},
};
