/* The base class of isomem.Array. It lends a C-contiguous range by the buffer protocol and by
 * DLPack, and each borrower holds a reference to it. */
#include "native.h"

/* The buffer protocol joined the stable ABI in Python 3.11, unchanged from what 3.10 exports. */
struct buffer {
    void *start;
    PyObject *owner;
    Py_ssize_t bytes, item_bytes;
    int readonly, ndim;
    char *format;
    Py_ssize_t *shape, *strides, *suboffsets;
    void *internal;
};

enum { BUFFER_FORMAT = 0x4, BUFFER_SHAPE = 0x8, BUFFER_STRIDES = 0x18, BUFFER_FORTRAN = 0x58 };
enum { SLOT_GET_BUFFER = 1 };

PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *object, struct buffer *buffer, int flags);
PyAPI_FUNC(void) PyBuffer_Release(struct buffer *buffer);
PyAPI_FUNC(int) PyBuffer_IsContiguous(const struct buffer *buffer, char order);

#define DIMENSIONS_MAX 16

struct memory {
    PyObject ob_base;
    void *start;
    Py_ssize_t bytes, item_bytes;
    char format[4]; /* empty if the buffer protocol cannot reach it, or has no name for the type */
    int ndim;
    Py_ssize_t shape[DIMENSIONS_MAX], strides[DIMENSIONS_MAX];
};

PyObject *memory_address_of(PyObject *module, PyObject *object)
{
    (void)module;
    struct buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, BUFFER_STRIDES))
        return NULL;
    void *start = buffer.start;
    PyBuffer_Release(&buffer);
    return PyLong_FromVoidPtr(start);
}

static int memory_init(struct memory *self, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *shape;
    const char *format;
    if (!PyArg_ParseTuple(args, "O&O!ns", address_from, &self->start, &PyTuple_Type, &shape,
                          &self->item_bytes, &format))
        return -1;
    if (PyTuple_Size(shape) > DIMENSIONS_MAX) {
        PyErr_Format(PyExc_ValueError, "an array has at most %d dimensions, not %zd",
                     DIMENSIONS_MAX, PyTuple_Size(shape));
        return -1;
    }
    strncpy(self->format, format, sizeof self->format - 1);
    self->ndim = (int)PyTuple_Size(shape);
    self->bytes = self->item_bytes;
    for (int i = self->ndim; i--;) {
        if (!PyArg_Parse(PyTuple_GetItem(shape, i), "n", &self->shape[i]))
            return -1;
        self->strides[i] = self->bytes;
        self->bytes *= self->shape[i];
    }
    return 0;
}

static int memory_get_buffer(struct memory *self, struct buffer *buffer, int flags)
{
    *buffer = (struct buffer){.start = self->start,
                              .bytes = self->bytes,
                              .item_bytes = self->item_bytes,
                              .ndim = flags & BUFFER_SHAPE ? self->ndim : 1,
                              .format = flags & BUFFER_FORMAT ? self->format : NULL,
                              .shape = flags & BUFFER_SHAPE ? self->shape : NULL,
                              .strides = (flags & BUFFER_STRIDES) == BUFFER_STRIDES ? self->strides
                                                                                    : NULL};
    if (!*self->format) {
        PyErr_SetString(PyExc_BufferError,
                        "the buffer protocol cannot describe this array; use torch.from_dlpack()");
        return -1;
    }
    if ((flags & BUFFER_FORTRAN) == BUFFER_FORTRAN && !PyBuffer_IsContiguous(buffer, 'F')) {
        PyErr_SetString(PyExc_BufferError, "the array is in C's order, not Fortran's");
        return -1;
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
    struct loan *loan;
    void (*release)(struct dl_unversioned *);
};

struct dl_versioned {
    uint32_t major, minor;
    struct loan *loan;
    void (*release)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

/* The borrower gets one of the two forms. */
struct loan {
    struct dl_unversioned unversioned;
    struct dl_versioned versioned;
    PyObject *owner;
    int64_t shape[DIMENSIONS_MAX], strides[DIMENSIONS_MAX];
};

/* Any thread may call this, even after the interpreter has ended. */
static void loan_end(struct loan *loan)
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

static PyObject *memory_dlpack(struct memory *self, PyObject *args)
{
    struct dl_tensor tensor = {self->start, .ndim = self->ndim,
                               .bits = (uint8_t)(8 * self->item_bytes), .lanes = 1};
    int versioned;
    if (!PyArg_ParseTuple(args, "b(ii)p", &tensor.type_code, &tensor.device_type, &tensor.device,
                          &versioned))
        return NULL;
    struct loan *loan = malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory();
    tensor.shape = loan->shape;
    tensor.strides = loan->strides;
    *loan = (struct loan){{tensor, loan, release_unversioned},
                          {1, 0, loan, release_versioned, 0, tensor},
                          .owner = Py_NewRef(&self->ob_base)};
    for (int i = 0; i < self->ndim; i++) {
        loan->shape[i] = self->shape[i];
        loan->strides[i] = self->strides[i] / self->item_bytes;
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

PyType_Spec memory_spec = {"isomem._native.Memory", sizeof(struct memory), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
