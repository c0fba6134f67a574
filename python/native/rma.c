/* The symmetric heap and one-sided calls. Each function takes an Instance first, and leaves it as
 * the thread's current one, so that C code in the process shares it. */
#include "native.h"

#include <shmemx_cuda.h>

int instance_from(PyObject *object, void *instance)
{
    if (!PyArg_Parse(object, "O!", instance_type, instance) ||
        !instance_is_usable((struct instance_object *)object))
        return false;
    shmemx_instance_use(((struct instance_object *)object)->handle);
    return true;
}

PyObject *unless_failed(struct instance_object *instance, PyObject *result)
{
    if (!shmemx_instance_status())
        return result;
    Py_XDECREF(result);
    return instance_raise(instance, 0);
}

bool is_reachable(const struct instance_object *instance, const char *address, Py_ssize_t bytes,
                  int pe)
{
    if (pe < 0 || pe >= instance->npes)
        return PyErr_Format(PyExc_ValueError, "PE %d is out of range; this job has PEs 0 to %d", pe,
                            instance->npes - 1);
    if (bytes &&
        !(shmem_addr_accessible(address, pe) && shmem_addr_accessible(address + bytes - 1, pe)))
        return PyErr_Format(PyExc_ValueError,
                            "the %zd bytes at %p are not symmetric; pass an array from "
                            "isomem.zeros(), or a part of one, and not a peer's view of it",
                            bytes, address);
    return true;
}

static PyObject *rma_open_gpu(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    Py_ssize_t bytes;
    int device, status;
    if (!PyArg_ParseTuple(args, "O&in", instance_from, &instance, &device, &bytes))
        return NULL;
    WITHOUT_GIL(status = shmemx_cuda_init(device, (size_t)bytes));
    return status ? instance_raise(instance, status) : PyLong_FromLong(shmemx_cuda_device());
}

static void *calloc_on_gpu(size_t bytes)
{
    static char zeros[4 << 20];
    char *block = shmemx_cuda_malloc(bytes);
    for (size_t done = 0; block && done < bytes; done += sizeof zeros)
        shmem_putmem(block + done, zeros, Py_MIN(bytes - done, sizeof zeros), shmem_my_pe());
    shmem_barrier_all();
    return block;
}

static PyObject *rma_allocate(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    Py_ssize_t bytes;
    void *block;
    int on_gpu;
    if (!PyArg_ParseTuple(args, "O&np", instance_from, &instance, &bytes, &on_gpu))
        return NULL;
    WITHOUT_GIL(block = on_gpu ? calloc_on_gpu((size_t)bytes) : shmem_calloc(1, (size_t)bytes));
    return unless_failed(instance, PyLong_FromVoidPtr(block));
}

static PyObject *rma_free(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *block;
    int on_gpu;
    if (!PyArg_ParseTuple(args, "O&O&p", instance_from, &instance, address_from, &block, &on_gpu))
        return NULL;
    WITHOUT_GIL((on_gpu ? shmemx_cuda_free : shmem_free)(block));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *rma_pointer(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *address;
    int pe, on_gpu;
    if (!PyArg_ParseTuple(args, "O&O&ip", instance_from, &instance, address_from, &address, &pe,
                          &on_gpu) ||
        !is_reachable(instance, address, 1, pe))
        return NULL;
    return PyLong_FromVoidPtr((on_gpu ? shmemx_cuda_ptr : shmem_ptr)(address, pe));
}

static PyObject *rma_put(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *dest, *source, *word;
    Py_ssize_t bytes;
    unsigned long long value;
    int pe, op;
    if (!PyArg_ParseTuple(args, "O&O&O&niO&Ki", instance_from, &instance, address_from, &dest,
                          address_from, &source, &bytes, &pe, address_from, &word, &value, &op) ||
        !is_reachable(instance, dest, bytes, pe) ||
        (word && !is_reachable(instance, word, sizeof value, pe)))
        return NULL;
    if (word)
        WITHOUT_GIL(shmem_putmem_signal(dest, source, (size_t)bytes, word, value, op, pe));
    else
        WITHOUT_GIL(shmem_putmem(dest, source, (size_t)bytes, pe));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *rma_get(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *dest, *source;
    Py_ssize_t bytes;
    int pe;
    if (!PyArg_ParseTuple(args, "O&O&O&ni", instance_from, &instance, address_from, &dest,
                          address_from, &source, &bytes, &pe) ||
        !is_reachable(instance, source, bytes, pe))
        return NULL;
    WITHOUT_GIL(shmem_getmem(dest, source, (size_t)bytes, pe));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *rma_signal(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    uint64_t *word;
    unsigned long long value;
    int op, pe;
    if (!PyArg_ParseTuple(args, "O&O&Kii", instance_from, &instance, address_from, &word, &value,
                          &op, &pe) ||
        !is_reachable(instance, (char *)word, sizeof *word, pe))
        return NULL;
    if (op == SHMEM_SIGNAL_ADD)
        WITHOUT_GIL(shmem_signal_add(word, value, pe));
    else
        WITHOUT_GIL(shmem_signal_set(word, value, pe));
    return unless_failed(instance, Py_NewRef(Py_None));
}

/* In the order of `Atomic` in _rma.py. */
enum atomic {
    FETCH,
    SWAP,
    COMPARE_SWAP,
    FETCH_ADD,
    FETCH_AND,
    FETCH_OR,
    FETCH_XOR,
    FETCH_MIN,
    FETCH_MAX,
    ADD,
    MIN,
    MAX
};

#define CASES_OF_INTEGERS                                                                          \
    case COMPARE_SWAP: old = shmem_atomic_compare_swap(word, expected, value, pe); break;          \
    case FETCH_AND: old = shmem_atomic_fetch_and(word, value, pe); break;                          \
    case FETCH_OR: old = shmem_atomic_fetch_or(word, value, pe); break;                            \
    case FETCH_XOR: old = shmem_atomic_fetch_xor(word, value, pe); break;                          \
    case FETCH_ADD: old = shmem_atomic_fetch_add(word, value, pe); break;                          \
    case ADD:                                                                                      \
        shmem_atomic_add(word, value, pe);                                                         \
        break;

#define CASES_OF_FLOATS                                                                            \
    case FETCH_ADD: old = shmemx_atomic_fetch_add(word, value, pe); break;                         \
    case ADD: shmemx_atomic_add(word, value, pe); break;

/* Takes and gives bits. The routines are those of the word's type, which the checker compares. */
#define DEFINE_ATOMIC(T, CASES)                                                                    \
    static uint64_t atomic_of_##T(enum atomic kind, void *address, const uint64_t operands[2],     \
                                  int pe)                                                          \
    {                                                                                              \
        T *word = address, value, expected, old = 0;                                               \
        memcpy(&value, &operands[0], sizeof value);                                                \
        memcpy(&expected, &operands[1], sizeof expected);                                          \
        switch (kind) {                                                                            \
        case SWAP: old = shmem_atomic_swap(word, value, pe); break;                                \
        case FETCH_MIN: old = shmemx_atomic_fetch_min(word, value, pe); break;                     \
        case FETCH_MAX: old = shmemx_atomic_fetch_max(word, value, pe); break;                     \
        case MIN: shmemx_atomic_min(word, value, pe); break;                                       \
        case MAX: shmemx_atomic_max(word, value, pe); break;                                       \
        default:                                                                                   \
            old = shmem_atomic_fetch(word, pe);                                                    \
            break;                                                                                 \
            CASES                                                                                  \
        }                                                                                          \
        uint64_t bits = 0;                                                                         \
        memcpy(&bits, &old, sizeof old);                                                           \
        return bits;                                                                               \
    }

DEFINE_ATOMIC(int32_t, CASES_OF_INTEGERS)
DEFINE_ATOMIC(int64_t, CASES_OF_INTEGERS)
DEFINE_ATOMIC(uint32_t, CASES_OF_INTEGERS)
DEFINE_ATOMIC(uint64_t, CASES_OF_INTEGERS)
DEFINE_ATOMIC(float, CASES_OF_FLOATS)
DEFINE_ATOMIC(double, CASES_OF_FLOATS)

static __typeof__(atomic_of_float) *const atomics[] = {
    [SHMEMX_TYPE_INT32] = atomic_of_int32_t,   [SHMEMX_TYPE_INT64] = atomic_of_int64_t,
    [SHMEMX_TYPE_UINT32] = atomic_of_uint32_t, [SHMEMX_TYPE_UINT64] = atomic_of_uint64_t,
    [SHMEMX_TYPE_FLOAT] = atomic_of_float,     [SHMEMX_TYPE_DOUBLE] = atomic_of_double};

static PyObject *rma_atomic(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *word;
    unsigned long long value, expected, old;
    int kind, bytes, type, pe;
    if (!PyArg_ParseTuple(args, "O&iO&iiKKi", instance_from, &instance, &kind, address_from, &word,
                          &bytes, &type, &value, &expected, &pe) ||
        !is_reachable(instance, word, bytes, pe))
        return NULL;
    const uint64_t operands[] = {value, expected};
    WITHOUT_GIL(old = atomics[type](kind, word, operands, pe));
    return unless_failed(instance, PyLong_FromUnsignedLongLong(old));
}

static int wait_timed(void *word, shmemx_type_t type, int comparison, uint64_t value,
                      double seconds, uint64_t *seen)
{
    if (type == SHMEMX_TYPE_UINT64)
        return shmemx_signal_wait_until_timed(word, comparison, value, seconds, seen);
    if (type == SHMEMX_TYPE_INT64)
        return shmemx_long_wait_until_timed(word, comparison, (long)value, seconds, (long *)seen);
    int narrow = 0;
    int status = shmemx_int_wait_until_timed(word, comparison, (int)value, seconds, &narrow);
    *seen = (uint32_t)narrow;
    return status;
}

static PyObject *rma_wait_until(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *word;
    unsigned long long value;
    int type, comparison, is_endless, status;
    double timeout;
    if (!PyArg_ParseTuple(args, "O&O&iiKdp", instance_from, &instance, address_from, &word, &type,
                          &comparison, &value, &timeout, &is_endless) ||
        !is_reachable(instance, word, 1, instance->pe))
        return NULL;
    uint64_t seen = 0;
    double deadline = clock_seconds() + timeout;
    PyObject *site = NULL;
    do {
        WITHOUT_GIL(status =
                        wait_timed(word, type, comparison, value, wait_slice(deadline), &seen));
        if (status && shmemx_instance_status())
            instance_raise(instance, status);
        else if (status && !PyErr_CheckSignals() && !site)
            site = wait_site_begin(is_endless);
        /* A signal's handler may have used another instance. */
        shmemx_instance_use(instance->handle);
    } while (status && !PyErr_Occurred() && clock_seconds() < deadline);
    wait_site_end(site);
    return PyErr_Occurred()
               ? NULL
               : Py_BuildValue("NK", PyBool_FromLong(!status), (unsigned long long)seen);
}

static PyObject *rma_fence(PyObject *module, PyObject *argument)
{
    (void)module;
    struct instance_object *instance;
    if (!instance_from(argument, &instance))
        return NULL;
    WITHOUT_GIL(shmem_fence());
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *rma_quiet(PyObject *module, PyObject *argument)
{
    (void)module;
    struct instance_object *instance;
    if (!instance_from(argument, &instance))
        return NULL;
    WITHOUT_GIL(shmem_quiet());
    return unless_failed(instance, Py_NewRef(Py_None));
}

PyMethodDef rma_functions[] = {
    {"open_gpu", rma_open_gpu, METH_VARARGS, NULL},
    {"allocate", rma_allocate, METH_VARARGS, NULL},
    {"free", rma_free, METH_VARARGS, NULL},
    {"pointer", rma_pointer, METH_VARARGS, NULL},
    {"put", rma_put, METH_VARARGS, NULL},
    {"get", rma_get, METH_VARARGS, NULL},
    {"signal", rma_signal, METH_VARARGS, NULL},
    {"atomic", rma_atomic, METH_VARARGS, NULL},
    {"wait_until", rma_wait_until, METH_VARARGS, NULL},
    {"fence", rma_fence, METH_O, NULL},
    {"quiet", rma_quiet, METH_O, NULL},
    {0},
};
