/* Queues of <isomem/queue.h>, without a handler. A queue's capsule keeps its team alive. */
#include "native.h"

#include <isomem/queue.h>

static const char queue_name[] = "isomem.queue";

struct held_queue {
    shmemx_queue_t handle;
    struct team_object *team;
};

static void queue_drop(PyObject *capsule)
{
    struct held_queue *queue = PyCapsule_GetPointer(capsule, queue_name);
    if (queue->team->instance->forks == fork_count)
        shmemx_queue_destroy(queue->handle);
    Py_DECREF((PyObject *)queue->team);
    PyMem_Free(queue);
}

/* A converter for "O&". */
static int queue_from(PyObject *capsule, void *out)
{
    struct held_queue *queue = *(void **)out = PyCapsule_GetPointer(capsule, queue_name);
    return queue && instance_is_usable(queue->team->instance);
}

static PyObject *result_of(struct held_queue *queue, Py_ssize_t result)
{
    return result < 0 ? team_raise(&queue->team->ob_base, (int)result) : PyLong_FromSsize_t(result);
}

static PyObject *queue_create(PyObject *module, PyObject *args)
{
    (void)module;
    struct team_object *team;
    shmemx_queue_attr_t attr = {.finish_timeout = WAIT_SLICE};
    if (!PyArg_ParseTuple(args, "O!n", team_type, &team, &attr.item_bytes) ||
        !instance_is_usable(team->instance))
        return NULL;
    struct held_queue *queue = PyMem_Calloc(1, sizeof *queue);
    if (!queue)
        return PyErr_NoMemory();
    int status;
    WITHOUT_GIL(status = shmemx_queue_create(team->handle, &attr, &queue->handle));
    PyObject *capsule =
        status ? team_raise(&team->ob_base, status) : PyCapsule_New(queue, queue_name, queue_drop);
    if (capsule) {
        queue->team = (struct team_object *)Py_NewRef((PyObject *)team);
        return capsule;
    }
    shmemx_queue_destroy(queue->handle);
    PyMem_Free(queue);
    return NULL;
}

/* Returns how many items the queue had room for, or an error. */
static inline Py_ssize_t push_each(shmemx_queue_t queue, const char *items, Py_ssize_t size,
                                   const int *pes, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; i < count; i++) {
        int status = shmemx_queue_push(queue, items + i * size, (size_t)size, pes[i]);
        if (status)
            return status == -EAGAIN ? i : status;
    }
    return count;
}

/* With a size that the compiler knows, the copy of an item is one instruction. */
static Py_ssize_t push_all(shmemx_queue_t queue, const char *items, Py_ssize_t size, const int *pes,
                           Py_ssize_t count)
{
    switch (size) {
    case 4: return push_each(queue, items, 4, pes, count);
    case 8: return push_each(queue, items, 8, pes, count);
    case 16: return push_each(queue, items, 16, pes, count);
    default: return push_each(queue, items, size, pes, count);
    }
}

static PyObject *queue_push(PyObject *module, PyObject *args)
{
    (void)module;
    struct held_queue *queue;
    void *items, *pes;
    Py_ssize_t size, count;
    if (!PyArg_ParseTuple(args, "O&O&nO&n", queue_from, &queue, address_from, &items, &size,
                          address_from, &pes, &count))
        return NULL;
    WITHOUT_GIL(count = push_all(queue->handle, items, size, pes, count));
    return result_of(queue, count);
}

static PyObject *queue_pop(PyObject *module, PyObject *args)
{
    (void)module;
    struct held_queue *queue;
    void *items;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "O&O&n", queue_from, &queue, address_from, &items, &count))
        return NULL;
    WITHOUT_GIL(count = shmemx_queue_pop(queue->handle, items, (size_t)count));
    return result_of(queue, count);
}

static PyObject *queue_flush(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct held_queue *queue;
    int status;
    if (!queue_from(capsule, &queue))
        return NULL;
    WITHOUT_GIL(status = shmemx_queue_flush(queue->handle));
    return result_of(queue, status);
}

static PyObject *queue_finish(PyObject *module, PyObject *capsule)
{
    (void)module;
    struct held_queue *queue;
    int status;
    PyObject *site;
    if (!queue_from(capsule, &queue) || !(site = wait_site_begin(true)))
        return NULL;
    WITHOUT_GIL(status = shmemx_queue_finish(queue->handle, NULL));
    wait_site_end(site);
    return status == -EINPROGRESS ? Py_NewRef(Py_None) : result_of(queue, status);
}

PyMethodDef queue_functions[] = {
    {"queue_create", queue_create, METH_VARARGS, NULL},
    {"queue_push", queue_push, METH_VARARGS, NULL},
    {"queue_pop", queue_pop, METH_VARARGS, NULL},
    {"queue_flush", queue_flush, METH_O, NULL},
    {"queue_finish", queue_finish, METH_O, NULL},
    {0},
};
