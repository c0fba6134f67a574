/* The calls of <shmemx_cuda.h> that take a stream. Each takes an Instance first, and the stream's
 * handle last. */
#include "native.h"

#include <shmemx_cuda.h>

static PyObject *cuda_copy(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *dest, *source, *stream;
    Py_ssize_t bytes;
    int is_put, pe;
    if (!PyArg_ParseTuple(args, "O&pO&O&niO&", instance_from, &instance, &is_put, address_from,
                          &dest, address_from, &source, &bytes, &pe, address_from, &stream) ||
        !is_reachable(instance, is_put ? dest : source, bytes, pe))
        return NULL;
    WITHOUT_GIL((is_put ? shmemx_cuda_putmem : shmemx_cuda_getmem)(dest, source, (size_t)bytes, pe,
                                                                   stream));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *cuda_signal(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *word, *stream;
    unsigned long long value;
    int op, pe;
    if (!PyArg_ParseTuple(args, "O&O&KiiO&", instance_from, &instance, address_from, &word, &value,
                          &op, &pe, address_from, &stream) ||
        !is_reachable(instance, word, sizeof value, pe))
        return NULL;
    WITHOUT_GIL(shmemx_cuda_signal(word, value, op, pe, stream));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *cuda_wait_until(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *word, *stream;
    unsigned long long value;
    int comparison;
    if (!PyArg_ParseTuple(args, "O&O&iKO&", instance_from, &instance, address_from, &word,
                          &comparison, &value, address_from, &stream) ||
        !is_reachable(instance, word, sizeof value, instance->pe))
        return NULL;
    WITHOUT_GIL(shmemx_cuda_signal_wait_until(word, comparison, value, stream));
    return unless_failed(instance, Py_NewRef(Py_None));
}

/* In the order of `Collective` in _streams.py. */
enum stream_collective { BARRIER, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, BROADCAST };

static void queue(enum stream_collective kind, shmem_team_t team, void *dest, const void *source,
                  size_t count, shmemx_type_t type, int argument, void *stream)
{
    switch (kind) {
    case BARRIER: shmemx_cuda_barrier(team, stream); break;
    case ALLREDUCE: shmemx_cuda_allreduce(team, dest, source, count, type, argument, stream); break;
    case REDUCE_SCATTER:
        shmemx_cuda_reduce_scatter(team, dest, source, count, type, argument, stream);
        break;
    case ALLGATHER: shmemx_cuda_allgather(team, dest, source, count, stream); break;
    case ALLTOALL: shmemx_cuda_alltoall(team, dest, source, count, stream); break;
    case BROADCAST: shmemx_cuda_broadcast(team, dest, source, count, argument, stream); break;
    }
}

static PyObject *cuda_collective(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    PyObject *team;
    void *dest, *source, *stream;
    Py_ssize_t count;
    int kind, type, argument;
    if (!PyArg_ParseTuple(args, "O&O!iO&O&niiO&", instance_from, &instance, team_type, &team, &kind,
                          address_from, &dest, address_from, &source, &count, &type, &argument,
                          address_from, &stream))
        return NULL;
    WITHOUT_GIL(
        queue(kind, team_handle(team), dest, source, (size_t)count, type, argument, stream));
    return unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *cuda_synchronize(PyObject *module, PyObject *args)
{
    (void)module;
    struct instance_object *instance;
    void *stream;
    int status;
    if (!PyArg_ParseTuple(args, "O&O&", instance_from, &instance, address_from, &stream))
        return NULL;
    WITHOUT_GIL(status = shmemx_cuda_synchronize(stream));
    return status ? instance_raise(instance, status) : unless_failed(instance, Py_NewRef(Py_None));
}

static PyObject *cuda_view(PyObject *module, PyObject *argument)
{
    (void)module;
    struct instance_object *instance;
    if (!instance_from(argument, &instance))
        return NULL;
    return PyLong_FromVoidPtr((void *)shmemx_cuda_view());
}

PyMethodDef cuda_functions[] = {
    {"cuda_copy", cuda_copy, METH_VARARGS, NULL},
    {"cuda_signal", cuda_signal, METH_VARARGS, NULL},
    {"cuda_wait_until", cuda_wait_until, METH_VARARGS, NULL},
    {"cuda_collective", cuda_collective, METH_VARARGS, NULL},
    {"cuda_synchronize", cuda_synchronize, METH_VARARGS, NULL},
    {"cuda_view", cuda_view, METH_O, NULL},
    {0},
};
