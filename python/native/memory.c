/* The base class of isomem.Array. It lends its elements by the buffer protocol and by
 * DLPack, and each borrower holds a reference to it. */
#include "native.h"

/* The buffer protocol joined the stable ABI in Python 3.11, unchanged from what 3.10 exports. */
struct py_buffer {
    void *start;
    PyObject *owner;
    Py_ssize_t bytes, item_bytes;
    int readonly, ndim;
    char *format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void *internal;
};

enum { BUFFER_FORMAT = 0x4, BUFFER_SHAPE = 0x8, BUFFER_STRIDES = 0x18 };
enum { BUFFER_IN_C_ORDER = 0x20, BUFFER_IN_FORTRAN_ORDER = 0x40, BUFFER_IN_EITHER_ORDER = 0x80 };
enum { SLOT_GET_BUFFER = 1 };

PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *object, struct py_buffer *buffer, int flags);
PyAPI_FUNC(void) PyBuffer_Release(struct py_buffer *buffer);
PyAPI_FUNC(int) PyBuffer_IsContiguous(const struct py_buffer *buffer, char order);

struct memory_object {
    PyObject ob_base;
    struct array_layout layout;
    char format[4]; /* empty if the buffer protocol cannot reach it, or has no name for the type */
};

PyObject *memory_address_of(PyObject *module, PyObject *object)
{
    (void)module;
    struct py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, BUFFER_STRIDES))
        return NULL;
    void *start = buffer.start;
    PyBuffer_Release(&buffer);
    return PyLong_FromVoidPtr(start);
}

int layout_from(PyObject *tuple, void *out)
{
    struct array_layout *layout = out;
    PyObject *shape, *strides;
    if (!PyArg_Parse(tuple, "(O&O!O!n)", address_from, &layout->start, &PyTuple_Type, &shape,
                     &PyTuple_Type, &strides, &layout->item_bytes))
        return false;
    if (PyTuple_Size(shape) > DIMENSIONS_MAX)
        return !!PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions, not %zd",
                              DIMENSIONS_MAX, PyTuple_Size(shape));
    layout->ndim = (int)PyTuple_Size(shape);
    layout->bytes = layout->item_bytes;
    for (int i = 0; i < layout->ndim; i++) {
        PyObject *stride = PyTuple_GetItem(strides, i);
        if (!stride || !PyArg_Parse(stride, "n", &layout->strides[i]) ||
            !PyArg_Parse(PyTuple_GetItem(shape, i), "n", &layout->shape[i]))
            return false;
        layout->bytes *= layout->shape[i];
    }
    return true;
}

static int memory_init(struct memory_object *self, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    const char *format;
    if (!PyArg_ParseTuple(args, "O&s", layout_from, &self->layout, &format))
        return -1;
    strncpy(self->format, format, sizeof self->format - 1);
    return 0;
}

static int memory_get_buffer(struct memory_object *self, struct py_buffer *buffer, int flags)
{
    struct array_layout *layout = &self->layout;
    bool takes_strides = (flags & BUFFER_STRIDES) == BUFFER_STRIDES;
    *buffer = (struct py_buffer){.start = layout->start,
                                 .bytes = layout->bytes,
                                 .item_bytes = layout->item_bytes,
                                 .ndim = layout->ndim,
                                 .format = flags & BUFFER_FORMAT ? self->format : NULL,
                                 .shape = layout->shape,
                                 .strides = layout->strides};
    if (!*self->format) {
        PyErr_SetString(PyExc_BufferError,
                        "the buffer protocol cannot describe this array; use torch.from_dlpack()");
        return -1;
    }
    const char *order = !takes_strides || flags & BUFFER_IN_C_ORDER ? "C"
                        : flags & BUFFER_IN_FORTRAN_ORDER           ? "F"
                        : flags & BUFFER_IN_EITHER_ORDER            ? "A"
                                                                    : NULL;
    if (order && !PyBuffer_IsContiguous(buffer, *order)) {
        PyErr_Format(PyExc_BufferError, "the array is not contiguous in the order '%s'", order);
        return -1;
    }
    if (!takes_strides)
        buffer->strides = NULL;
    if (!(flags & BUFFER_SHAPE)) {
        buffer->ndim = 1;
        buffer->shape = NULL;
    }
    buffer->owner = Py_NewRef(&self->ob_base);
    return 0;
}

/* ---- DLPack. These three structures have the layouts that its specification gives. ---- */

struct dl_tensor {
    void *start;
    int32_t device_type, device, ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides; /* in elements */
    uint64_t offset;
};

struct dl_unversioned {
    struct dl_tensor tensor;
    struct dl_loan *loan;
    void (*release)(struct dl_unversioned *);
};

struct dl_versioned {
    uint32_t major, minor;
    struct dl_loan *loan;
    void (*release)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

/* The borrower gets one of the two forms. */
struct dl_loan {
    struct dl_unversioned unversioned;
    struct dl_versioned versioned;
    PyObject *owner;
    int64_t shape[DIMENSIONS_MAX], strides[DIMENSIONS_MAX];
};

/* Any thread may call this, even after the interpreter has ended. */
static void loan_end(struct dl_loan *loan)
{
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF(loan->owner);
        PyGILState_Release(state);
    }
    free(loan);
}

static void release_unversioned(struct dl_unversioned *managed) { loan_end(managed->loan); }
static void release_versioned(struct dl_versioned *managed) { loan_end(managed->loan); }

/* A borrower renames the capsule, and ends the loan itself. */
static void capsule_destroy(PyObject *capsule)
{
    if (!strncmp(PyCapsule_GetName(capsule), "dltensor", strlen("dltensor")))
        loan_end(PyCapsule_GetContext(capsule));
}

static PyObject *memory_dlpack(struct memory_object *self, PyObject *args)
{
    const struct array_layout *layout = &self->layout;
    struct dl_tensor tensor = {layout->start, .ndim = layout->ndim,
                               .bits = (uint8_t)(8 * layout->item_bytes), .lanes = 1};
    int versioned;
    if (!PyArg_ParseTuple(args, "b(ii)p", &tensor.type_code, &tensor.device_type, &tensor.device,
                          &versioned))
        return NULL;
    struct dl_loan *loan = malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();
    tensor.shape = loan->shape;
    tensor.strides = loan->strides;
    *loan = (struct dl_loan){{tensor, loan, release_unversioned},
                             {1, 0, loan, release_versioned, 0, tensor},
                             .owner = Py_NewRef(&self->ob_base)};
    for (int i = 0; i < layout->ndim; i++) {
        loan->shape[i] = layout->shape[i];
        loan->strides[i] = layout->strides[i] / layout->item_bytes;
    }
    PyObject *capsule = versioned
                            ? PyCapsule_New(&loan->versioned, "dltensor_versioned", capsule_destroy)
                            : PyCapsule_New(&loan->unversioned, "dltensor", capsule_destroy);
    if (capsule)
        PyCapsule_SetContext(capsule, loan);
    else
        loan_end(loan);
    return capsule;
}

static PyMethodDef methods[] = {
    {"_dlpack", (PyCFunction)memory_dlpack, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, PyType_GenericNew},
    {Py_tp_init, memory_init},
    {SLOT_GET_BUFFER, memory_get_buffer},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec memory_spec = {"isomem._native.Memory", sizeof(struct memory_object), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
