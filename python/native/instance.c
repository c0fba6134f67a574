/* Starting and leaving an instance.
 *
 * A PE that is gone fails the instance for all, so it leaves in two steps. It enters a last
 * barrier, which need not be waited for. Once that is complete nobody needs it, and whenever the
 * last reference goes, it drops the instance by itself. So the garbage collector never
 * communicates. */
#include "native.h"

#include <structmember.h>

#define LEFT "this PE has left the job"

/* Those whose last barrier is not yet known to be complete. The list holds a reference to each. */
static struct instance *open_instances;

bool instance_is_usable(const struct instance *instance)
{
    if (instance->forks == fork_count)
        return true;
    raise_error(-ECHILD, "this process is a forked child, and only its parent can communicate");
    return false;
}

shmemx_instance_t instance_swap(shmemx_instance_t handle)
{
    shmemx_instance_t previous = shmemx_instance_current();
    shmemx_instance_use(handle);
    return previous;
}

PyObject *instance_raise(struct instance *instance, int status)
{
    shmemx_instance_t previous = instance_swap(instance->handle);
    int failure = shmemx_instance_status();
    const char *text = failure ? shmemx_instance_error_text() : shmemx_error_text();
    instance_swap(previous);
    instance->failure_is_known |= failure != 0;
    return raise_error(failure ? failure : status, text);
}

/* Gives the status and the text of a failure that the program does not know of, once; or 0. From
 * the last barrier on none counts, since PEs that are done fail the instance as they go. */
static int take_unknown_failure(struct instance *instance, const char **text)
{
    if (instance->failure_is_known || instance->leaving || instance->forks != fork_count)
        return 0;
    shmemx_instance_t previous = instance_swap(instance->handle);
    int failure = shmemx_instance_status();
    *text = shmemx_instance_error_text();
    instance_swap(previous);
    instance->failure_is_known = failure;
    return failure;
}

static int open_world(struct instance *self)
{
    int *pes = PyMem_Calloc((size_t)self->npes, sizeof *pes);
    if (!pes)
        return -ENOMEM;
    for (int pe = 0; pe < self->npes; pe++)
        pes[pe] = pe;
    int status = shmemx_team_create(SHMEM_TEAM_WORLD, pes, self->npes, &self->world);
    PyMem_Free(pes);
    return status;
}

static PyObject *instance_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    shmemx_init_attr_t attr = {.flags = SHMEMX_INIT_RETURN_ERRORS};
    Py_ssize_t id_bytes, heap_bytes;
    if (!PyArg_ParseTuple(args, "iiz#nd", &attr.my_pe, &attr.n_pes, &attr.id, &id_bytes,
                          &heap_bytes, &attr.timeout))
        return NULL;
    if (attr.id && id_bytes != sizeof *attr.id)
        return PyErr_Format(PyExc_ValueError, "a unique id has %zu bytes, not %zd", sizeof *attr.id,
                            id_bytes);
    attr.heap_size = (size_t)heap_bytes;
    instances_reap();
    struct instance *self = (struct instance *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    int status;
    WITHOUT_GIL(status = shmemx_init_attr(&attr));
    if (!status) {
        self->handle = shmemx_instance_current();
        self->pe = shmem_my_pe();
        self->npes = shmem_n_pes();
        self->forks = fork_count;
        status = open_world(self);
    }
    if (status) {
        raise_error(status, shmemx_error_text());
        Py_DECREF(&self->ob_base);
        return NULL;
    }
    self->next_open = open_instances;
    open_instances = self;
    return Py_NewRef(&self->ob_base);
}

static void instance_dealloc(struct instance *self)
{
    if (self->handle && self->forks == fork_count) {
        shmemx_instance_t previous = instance_swap(self->handle);
        shmemx_instance_abort();
        if (previous != self->handle)
            instance_swap(previous);
    }
    object_free(self);
}

static void enter_last_barrier(struct instance *self)
{
    if (!self->leaving)
        shmemx_team_barrier(self->world, &self->last_barrier);
    self->leaving = true;
}

void instances_reap(void)
{
    for (struct instance **link = &open_instances; *link;) {
        struct instance *instance = *link;
        if (instance->forks != fork_count || !instance->leaving ||
            shmemx_request_test(&instance->last_barrier) == -EINPROGRESS) {
            link = &instance->next_open;
            continue;
        }
        *link = instance->next_open;
        /* This ends the operations that nobody answered, which hold references too. */
        shmemx_instance_interrupt(instance->handle, LEFT);
        Py_DECREF(&instance->ob_base);
    }
    orphans_reap(SIZE_MAX);
}

void instances_linger(int status, void *unused)
{
    (void)unused;
    if (status)
        return;
    bool failed = false;
    for (struct instance *instance = open_instances; instance; instance = instance->next_open) {
        const char *text;
        if (take_unknown_failure(instance, &text)) {
            fprintf(stderr,
                    "isomem: PE %d: exit: the job has failed, and the program never saw that (%s); "
                    "wait for each request, and call isomem.finalize()\n",
                    instance->pe, text);
            failed = true;
        }
        if (instance->forks == fork_count)
            enter_last_barrier(instance);
    }
    for (struct instance *instance = open_instances; instance; instance = instance->next_open) {
        if (instance->forks != fork_count)
            continue;
        while (instance->last_barrier)
            shmemx_request_wait(&instance->last_barrier, 1);
        shmemx_instance_interrupt(instance->handle, LEFT);
    }
    /* glibc goes on with the remaining handlers, and ends with this status. */
    if (failed)
        exit(EXIT_FAILURE);
}

static PyObject *instance_check(struct instance *self, PyObject *unused)
{
    (void)unused;
    const char *text;
    int failure = take_unknown_failure(self, &text);
    return failure ? raise_error(failure, text) : Py_NewRef(Py_None);
}

static PyObject *instance_leave(struct instance *self, PyObject *args)
{
    double timeout;
    if (!PyArg_ParseTuple(args, "d", &timeout) || !instance_is_usable(self))
        return NULL;
    enter_last_barrier(self);
    /* It keeps the GIL while it tests, as another thread may reap meanwhile. */
    for (double deadline = clock_seconds() + timeout;
         shmemx_request_test(&self->last_barrier) == -EINPROGRESS && clock_seconds() < deadline;) {
        WITHOUT_GIL(usleep(500));
        if (PyErr_CheckSignals())
            return NULL;
    }
    instances_reap();
    return PyBool_FromLong(!self->last_barrier);
}

static PyObject *instance_interrupt(struct instance *self, PyObject *args)
{
    const char *reason;
    if (!PyArg_ParseTuple(args, "s", &reason))
        return NULL;
    self->failure_is_known = true;
    if (self->forks == fork_count)
        shmemx_instance_interrupt(self->handle, reason);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"check", (PyCFunction)instance_check, METH_NOARGS, NULL},
    {"leave", (PyCFunction)instance_leave, METH_VARARGS, NULL},
    {"interrupt", (PyCFunction)instance_interrupt, METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"pe", T_INT, offsetof(struct instance, pe), READONLY, NULL},
    {"npes", T_INT, offsetof(struct instance, npes), READONLY, NULL},
    {"failure_is_known", T_BOOL, offsetof(struct instance, failure_is_known), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, instance_new},
    {Py_tp_dealloc, instance_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec instance_spec = {"isomem._native.Instance", sizeof(struct instance), 0,
                             Py_TPFLAGS_DEFAULT, slots};
