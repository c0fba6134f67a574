/* Requests. The library uses an operation's buffers until it is over, so one whose Request is
 * dropped earlier becomes an orphan, which keeps them. */
#include "native.h"

#include <structmember.h>

struct request_object {
    PyObject ob_base;
    struct pending_operation *operation;
    PyObject *missing;
    PyObject *failure; /* the arguments of its exception, once that has been raised */
};

/* A queue, guarded by the GIL. */
static struct pending_operation *orphans, **orphans_end = &orphans;
static size_t orphan_count;

static void orphan_add(struct pending_operation *operation)
{
    operation->next_orphan = NULL;
    *orphans_end = operation;
    orphans_end = &operation->next_orphan;
    orphan_count++;
}

static struct pending_operation *orphan_take(void)
{
    struct pending_operation *operation = orphans;
    if (!(orphans = operation->next_orphan))
        orphans_end = &orphans;
    orphan_count--;
    return operation;
}

static void operation_release(struct pending_operation *operation)
{
    Py_CLEAR(operation->buffers);
    Py_CLEAR(operation->team);
    PyObject *instance = (PyObject *)operation->instance;
    operation->instance = NULL;
    Py_XDECREF(instance);
}

/* No other thread can reach the operation. */
static void operation_drop(struct pending_operation *operation)
{
    if (operation->handle && operation->instance->forks == fork_count &&
        shmemx_request_test(&operation->handle) == -EINPROGRESS) {
        orphan_add(operation);
        return;
    }
    operation_release(operation);
    PyMem_Free(operation);
}

void orphans_reap(size_t most)
{
    for (size_t left = most < orphan_count ? most : orphan_count; left && orphans; left--)
        operation_drop(orphan_take());
}

struct pending_operation *operation_new(struct instance_object *instance, PyObject *team,
                                        PyObject *buffers)
{
    /* Two for each one that may be added, so that the queue stays short. */
    orphans_reap(2);
    struct pending_operation *operation = PyMem_Malloc(sizeof *operation);
    if (!operation) {
        PyErr_NoMemory();
        return NULL;
    }
    *operation = (struct pending_operation){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .instance = (struct instance_object *)Py_NewRef(&instance->ob_base),
        .team = Py_NewRef(team),
        .buffers = Py_NewRef(buffers)};
    return operation;
}

PyObject *request_new(struct pending_operation *operation, int status)
{
    struct request_object *request =
        (struct request_object *)(status ? team_raise(operation->team, status)
                                         : PyType_GenericAlloc(request_type, 0));
    if (request)
        request->operation = operation;
    else
        operation_drop(operation);
    return (PyObject *)request;
}

static void request_dealloc(struct request_object *self)
{
    operation_drop(self->operation);
    Py_XDECREF(self->missing);
    Py_XDECREF(self->failure);
    object_free(self);
}

enum wait_outcome { OVER, UNDER_WAY, WAITED_FOR_ELSEWHERE };

/* Runs without the GIL. With `seconds` 0 it only tests. */
static enum wait_outcome operation_wait(struct pending_operation *operation, double seconds)
{
    if (pthread_mutex_trylock(&operation->lock)) {
        if (seconds)
            usleep(200);
        return WAITED_FOR_ELSEWHERE;
    }
    if (operation->handle)
        operation->status = seconds ? shmemx_request_wait(&operation->handle, seconds)
                                    : shmemx_request_test(&operation->handle);
    enum wait_outcome outcome = operation->handle ? UNDER_WAY : OVER;
    pthread_mutex_unlock(&operation->lock);
    return outcome;
}

/* Returns 1 if the operation is over, 0 if the time is, or -1 with an exception. */
static int request_await(struct request_object *self, double timeout, PyObject **site,
                         bool is_endless)
{
    /* The first slice reads no clock, as most operations need no second. */
    double slice = timeout > WAIT_SLICE ? WAIT_SLICE : timeout > 0 ? timeout : 0, deadline = 0;
    for (;;) {
        enum wait_outcome outcome;
        WITHOUT_GIL(outcome = operation_wait(self->operation, slice));
        if (outcome == OVER)
            return 1;
        if (!deadline)
            deadline = clock_seconds() + timeout - (outcome == UNDER_WAY ? slice : 0);
        if (outcome == UNDER_WAY && timeout > 0) {
            Py_XDECREF(self->missing);
            if (!(self->missing = PyUnicode_FromString(shmemx_error_text())))
                return -1;
        }
        if (PyErr_CheckSignals())
            return -1;
        if (clock_seconds() >= deadline)
            return 0;
        if (!*site && !(*site = wait_site_begin(is_endless)))
            return -1;
        slice = wait_slice(deadline);
    }
}

/* The team has the reason. It is copied, so that a request which is kept holds no instance. */
static PyObject *request_raise(struct request_object *self)
{
    if (self->failure) {
        int number;
        const char *text;
        return PyArg_ParseTuple(self->failure, "si", &text, &number) ? raise_error(-number, text)
                                                                     : NULL;
    }
    PyObject *type, *error, *traceback, *team = Py_NewRef(self->operation->team);
    team_raise(team, self->operation->status);
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *number = PyObject_GetAttrString(error, "errno");
    PyObject *failure = number ? Py_BuildValue("NN", PyObject_Str(error), number) : NULL;
    /* Making the exception runs Python, so another thread may have been here meanwhile. */
    if (failure && !self->failure) {
        self->failure = Py_NewRef(failure);
        operation_release(self->operation);
    }
    Py_XDECREF(failure);
    Py_DECREF(team);
    PyErr_Restore(type, error, traceback);
    return NULL;
}

static PyObject *request_wait(struct request_object *self, PyObject *const *arguments,
                              Py_ssize_t count)
{
    struct pending_operation *operation = self->operation;
    double timeout = count ? PyFloat_AsDouble(arguments[0]) : 0;
    if (timeout == -1 && PyErr_Occurred())
        return NULL;
    if (!operation->instance)
        return self->failure ? request_raise(self) : Py_NewRef(Py_True);
    long kind = count > 1 ? PyLong_AsLong(arguments[1]) : WAIT_BRIEF;
    PyObject *site = NULL;
    if (!instance_is_usable(operation->instance) ||
        (kind == WAIT_CONTINUED && !(site = wait_site_begin(false))))
        return NULL;
    int outcome = request_await(self, timeout, &site, kind == WAIT_ENDLESS);
    wait_site_end(site);
    if (outcome <= 0)
        return outcome ? NULL : Py_NewRef(Py_False);
    if (operation->status)
        return request_raise(self);
    operation_release(operation);
    Py_RETURN_TRUE;
}

static PyObject *request_message(struct request_object *self, PyObject *unused)
{
    (void)unused;
    const shmemx_message_t *message = &self->operation->message;
    return Py_BuildValue("in", message->pe, (Py_ssize_t)message->bytes);
}

static PyMethodDef methods[] = {
    {"wait", (PyCFunction)(void (*)(void))request_wait, METH_FASTCALL, NULL},
    {"message", (PyCFunction)request_message, METH_NOARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"missing", T_OBJECT, offsetof(struct request_object, missing), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, request_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec request_spec = {"isomem._native.Request", sizeof(struct request_object), 0,
                            Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
