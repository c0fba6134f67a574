/* Teams, and the start of their collectives and messages. */
#include "native.h"

shmem_team_t team_handle(PyObject *team) { return ((struct team_object *)team)->handle; }

PyObject *team_raise(PyObject *team, int status)
{
    struct team_object *self = (struct team_object *)team;
    int failure = self->is_isolated ? shmemx_team_status(self->handle) : 0;
    self->failure_is_known |= failure != 0;
    return failure ? raise_error(failure, shmemx_team_error_text(self->handle))
                   : instance_raise(self->instance, status);
}

static int team_open(struct team_object *self, PyObject *numbers)
{
    self->size = PyTuple_Size(numbers);
    int *pes = self->size < 0 ? NULL : PyMem_Calloc((size_t)self->size + 1, sizeof *pes);
    for (Py_ssize_t i = 0; pes && i < self->size && !PyErr_Occurred(); i++)
        PyArg_Parse(PyTuple_GetItem(numbers, i), "i", &pes[i]);
    int status = -EINVAL;
    if (pes && !PyErr_Occurred() &&
        ((status =
              shmemx_team_create(self->instance->world, pes, (int)self->size, &self->handle)) ||
         (self->is_isolated && (status = shmemx_team_isolate(self->handle, 0)))))
        instance_raise(self->instance, status);
    if (status && !PyErr_Occurred())
        PyErr_NoMemory();
    PyMem_Free(pes);
    return status;
}

static PyObject *team_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    struct instance_object *instance;
    PyObject *pes;
    int is_isolated = false;
    if (!PyArg_ParseTuple(args, "O!O|p", instance_type, &instance, &pes, &is_isolated) ||
        !instance_is_usable(instance))
        return NULL;
    struct team_object *self = (struct team_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->instance = (struct instance_object *)Py_NewRef(&instance->ob_base);
    self->is_isolated = is_isolated;
    if (pes == Py_None) {
        self->handle = instance->world;
        self->size = instance->npes;
    } else if (team_open(self, pes)) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void team_dealloc(struct team_object *self)
{
    struct instance_object *instance = self->instance;
    if (self->handle && self->handle != instance->world && instance->forks == fork_count) {
        shmemx_instance_t previous = instance_swap(instance->handle);
        shmem_team_destroy(self->handle);
        instance_swap(previous);
    }
    Py_DECREF(&instance->ob_base);
    object_free(self);
}

static PyObject *team_interrupt(struct team_object *self, PyObject *args)
{
    const char *reason;
    if (!PyArg_ParseTuple(args, "s", &reason) || !instance_is_usable(self->instance))
        return NULL;
    if (self->is_isolated) {
        self->failure_is_known = true;
        shmemx_team_interrupt(self->handle, reason);
    } else {
        self->instance->failure_is_known = true;
        shmemx_instance_interrupt(self->instance->handle, reason);
    }
    Py_RETURN_NONE;
}

static PyObject *team_failure(struct team_object *self, PyObject *unused)
{
    (void)unused;
    if (!instance_is_usable(self->instance))
        return NULL;
    const char *text = shmemx_team_error_text(self->handle);
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *team_failure_is_known(struct team_object *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(self->failure_is_known || self->instance->failure_is_known);
}

enum team_call_kind {
    BARRIER,
    BROADCAST,
    GATHER,
    ALLGATHER,
    SCATTER,
    ALLTOALL,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    SEND,
    RECV,
};

/* The arguments of any of them. Each uses only some. */
struct team_call {
    enum team_call_kind kind;
    PyObject *buffers;
    void *dest, *source;
    Py_ssize_t count;
    PyObject *tables[2];
    shmemx_part_t *parts[2];
    int type, op, pe, tag;
};

static int call_start(shmem_team_t team, const struct team_call *call,
                      struct pending_operation *operation)
{
    shmemx_request_t *request = &operation->handle;
    void *dest = call->dest, *source = call->source;
    size_t count = (size_t)call->count;
    const shmemx_part_t *parts = call->parts[0];
    shmemx_type_t type = call->type;
    shmemx_op_t op = call->op;
    switch (call->kind) {
    case BARRIER: return shmemx_team_barrier(team, request);
    case BROADCAST: return shmemx_team_broadcast(team, dest, source, count, call->pe, request);
    case GATHER: return shmemx_team_gather(team, dest, source, count, parts, call->pe, request);
    case ALLGATHER: return shmemx_team_allgather(team, dest, source, count, parts, request);
    case SCATTER: return shmemx_team_scatter(team, dest, source, count, parts, call->pe, request);
    case ALLTOALL:
        return shmemx_team_alltoall(team, dest, source, count, parts, call->parts[1], request);
    case REDUCE: return shmemx_team_reduce(team, dest, source, count, type, op, call->pe, request);
    case ALLREDUCE: return shmemx_team_allreduce(team, dest, source, count, type, op, request);
    case REDUCE_SCATTER:
        return shmemx_team_reduce_scatter(team, dest, source, count, parts, type, op, request);
    case SEND: return shmemx_team_send(team, source, count, call->pe, call->tag, request);
    default:
        return shmemx_team_recv(team, dest, count, call->pe, call->tag, &operation->message,
                                request);
    }
}

/* `table` is None, or a list of (offset, count) for each PE. The caller frees `*parts`. */
static bool parts_from(const struct team_object *team, PyObject *table, shmemx_part_t **parts)
{
    if (!table || table == Py_None)
        return true;
    if (!(*parts = PyMem_Calloc((size_t)team->size, sizeof **parts)))
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < team->size; i++) {
        PyObject *part = PyList_GetItem(table, i);
        if (!part || !PyArg_ParseTuple(part, "nn", &(*parts)[i].offset, &(*parts)[i].count))
            return false;
    }
    return true;
}

static PyObject *team_start(struct team_object *self, struct team_call *call)
{
    PyObject *request = NULL;
    struct pending_operation *operation;
    if (instance_is_usable(self->instance) && parts_from(self, call->tables[0], &call->parts[0]) &&
        parts_from(self, call->tables[1], &call->parts[1]) &&
        (operation = operation_new(self->instance, &self->ob_base, call->buffers))) {
        int status;
        WITHOUT_GIL(status = call_start(self->handle, call, operation));
        request = request_new(operation, status);
    }
    PyMem_Free(call->parts[0]);
    PyMem_Free(call->parts[1]);
    return request;
}

/* A method whose arguments are the buffers' owner, and then the fields of `call` that it names. */
#define METHOD(name, KIND, format, ...)                                                            \
    static PyObject *team_##name(PyObject *self, PyObject *args)                                   \
    {                                                                                              \
        struct team_call call = {.kind = (KIND)};                                                  \
        return PyArg_ParseTuple(args, "O" format, &call.buffers, ##__VA_ARGS__)                    \
                   ? team_start((struct team_object *)self, &call)                                 \
                   : NULL;                                                                         \
    }
#define DEST address_from, &call.dest
#define SOURCE address_from, &call.source

METHOD(barrier, BARRIER, "")
METHOD(broadcast, BROADCAST, "O&O&ni", DEST, SOURCE, &call.count, &call.pe)
METHOD(gather, GATHER, "O&O&nOi", DEST, SOURCE, &call.count, &call.tables[0], &call.pe)
METHOD(allgather, ALLGATHER, "O&O&nO", DEST, SOURCE, &call.count, &call.tables[0])
METHOD(scatter, SCATTER, "O&O&nOi", DEST, SOURCE, &call.count, &call.tables[0], &call.pe)
METHOD(alltoall, ALLTOALL, "O&O&nOO", DEST, SOURCE, &call.count, &call.tables[0], &call.tables[1])
METHOD(reduce, REDUCE, "O&O&niii", DEST, SOURCE, &call.count, &call.type, &call.op, &call.pe)
METHOD(allreduce, ALLREDUCE, "O&O&nii", DEST, SOURCE, &call.count, &call.type, &call.op)
METHOD(reduce_scatter, REDUCE_SCATTER, "O&O&nOii", DEST, SOURCE, &call.count, &call.tables[0],
       &call.type, &call.op)
METHOD(send, SEND, "O&nii", SOURCE, &call.count, &call.pe, &call.tag)
METHOD(recv, RECV, "O&nii", DEST, &call.count, &call.pe, &call.tag)

static PyMethodDef methods[] = {
    {"interrupt", (PyCFunction)team_interrupt, METH_VARARGS, NULL},
    {"failure", (PyCFunction)team_failure, METH_NOARGS, NULL},
    {"failure_is_known", (PyCFunction)team_failure_is_known, METH_NOARGS, NULL},
    {"barrier", team_barrier, METH_VARARGS, NULL},
    {"broadcast", team_broadcast, METH_VARARGS, NULL},
    {"gather", team_gather, METH_VARARGS, NULL},
    {"allgather", team_allgather, METH_VARARGS, NULL},
    {"scatter", team_scatter, METH_VARARGS, NULL},
    {"alltoall", team_alltoall, METH_VARARGS, NULL},
    {"reduce", team_reduce, METH_VARARGS, NULL},
    {"allreduce", team_allreduce, METH_VARARGS, NULL},
    {"reduce_scatter", team_reduce_scatter, METH_VARARGS, NULL},
    {"send", team_send, METH_VARARGS, NULL},
    {"recv", team_recv, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, team_new},
    {Py_tp_dealloc, team_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec team_spec = {"isomem._native.Team", sizeof(struct team_object), 0, Py_TPFLAGS_DEFAULT,
                         slots};
