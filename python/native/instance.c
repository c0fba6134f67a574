/* Starting and ending an instance.
 *
 * Other PEs may use a PE's heap until they are done too, so a job ends in two steps. Each PE enters
 * a last barrier, which need not be waited for. Once that is complete nobody needs it, and whenever
 * the last reference goes, it drops the instance by itself. So the garbage collector never
 * communicates. The instance of a process group has nothing in its heap, and is simply left. */
#include "native.h"

#include <structmember.h>

#define LEFT "this PE has left the job"

/* Those whose last barrier is not yet known to be complete. The list holds a reference to each. */
static struct instance_object *open_instances;

bool instance_is_usable(const struct instance_object *instance)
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

static int instance_failure(const struct instance_object *instance)
{
    shmemx_instance_t previous = instance_swap(instance->handle);
    int failure = shmemx_instance_status();
    instance_swap(previous);
    return failure;
}

PyObject *instance_raise(struct instance_object *instance, int status)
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
static int take_unknown_failure(struct instance_object *instance, const char **text)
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

static int open_world(struct instance_object *self)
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

/* `where` is None, an address, a unique id, or a list that holds all handles as one string. */
static bool place_from(PyObject *where, shmemx_init_attr_t *attr, const char **handles)
{
    if (where == Py_None)
        return true;
    if (PyUnicode_Check(where))
        return PyArg_Parse(where, "s", &attr->address);
    bool joins = PyList_Check(where);
    size_t unit = joins ? sizeof(shmemx_join_handle_t) : sizeof *attr->id;
    const char *start;
    Py_ssize_t bytes;
    if (!PyArg_Parse(where, joins ? "(y#)" : "y#", &start, &bytes))
        return false;
    if (joins ? (size_t)bytes % unit : (size_t)bytes != unit)
        return PyErr_Format(PyExc_ValueError, "each id or handle has %zu bytes, and these are %zd",
                            unit, bytes);
    if (joins) {
        *handles = start;
        attr->n_pes = (int)((size_t)bytes / unit);
    } else {
        attr->id = (const shmemx_uniqueid_t *)start;
    }
    return true;
}

static PyObject *instance_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    shmemx_init_attr_t attr = {0};
    const char *handles = NULL;
    PyObject *where;
    Py_ssize_t heap_bytes;
    int may_leave, status;
    if (!PyArg_ParseTuple(args, "iiOndp", &attr.my_pe, &attr.n_pes, &where, &heap_bytes,
                          &attr.timeout, &may_leave) ||
        !place_from(where, &attr, &handles))
        return NULL;
    attr.heap_size = (size_t)heap_bytes;
    attr.flags =
        SHMEMX_INIT_RETURN_ERRORS | (may_leave ? SHMEMX_INIT_MAY_LEAVE | SHMEMX_INIT_OUTLIVE : 0);
    instances_reap();
    struct instance_object *self = (struct instance_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    WITHOUT_GIL(status = handles ? shmemx_instance_join((const shmemx_join_handle_t *)handles,
                                                        attr.n_pes, &attr)
                                 : shmemx_init_attr(&attr));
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
    if (may_leave) {
        /* C code in the process shares the job of isomem.init(), and no group's instance. */
        if (open_instances)
            shmemx_instance_use(open_instances->handle);
        return &self->ob_base;
    }
    self->next_open = open_instances;
    open_instances = self;
    return Py_NewRef(&self->ob_base);
}

static void instance_dealloc(struct instance_object *self)
{
    if (self->handle && self->forks == fork_count) {
        shmemx_instance_t previous = instance_swap(self->handle);
        shmemx_instance_abort();
        if (previous != self->handle)
            instance_swap(previous);
    }
    object_free(self);
}

static void enter_last_barrier(struct instance_object *self)
{
    if (self->leaving)
        return;
    shmemx_instance_t previous = instance_swap(self->handle);
    isomem_profile_hand_in();
    instance_swap(previous);
    shmemx_team_barrier(self->world, &self->last_barrier);
    self->leaving = true;
}

void instances_reap(void)
{
    for (struct instance_object **link = &open_instances; *link;) {
        struct instance_object *instance = *link;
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
    for (struct instance_object *instance = open_instances; instance;
         instance = instance->next_open) {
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
    for (struct instance_object *instance = open_instances; instance;
         instance = instance->next_open) {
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

static PyObject *instance_check(struct instance_object *self, PyObject *unused)
{
    (void)unused;
    const char *text;
    int failure = take_unknown_failure(self, &text);
    return failure ? raise_error(failure, text) : Py_NewRef(Py_None);
}

static PyObject *instance_finish(struct instance_object *self, PyObject *args)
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

static PyObject *instance_leave(struct instance_object *self, PyObject *args)
{
    unsigned long long note;
    double timeout;
    int status;
    if (!PyArg_ParseTuple(args, "Kd", &note, &timeout) || !instance_is_usable(self))
        return NULL;
    WITHOUT_GIL(status = shmemx_instance_leave(self->handle, note, timeout));
    if (status && (instance_failure(self) ||
                   (status != -EBUSY && status != -ETIME && status != -EINPROGRESS)))
        return instance_raise(self, status);
    return PyUnicode_FromString(!status            ? "left"
                                : status == -EBUSY ? "busy"
                                : status == -ETIME ? "sending"
                                                   : "unanswered");
}

static PyObject *instance_leavers(struct instance_object *self, PyObject *unused)
{
    (void)unused;
    PyObject *notes = instance_is_usable(self) ? PyDict_New() : NULL;
    for (int pe = 0; notes && pe < self->npes; pe++) {
        uint64_t note;
        if (shmemx_instance_has_left(self->handle, pe, &note) <= 0)
            continue;
        PyObject *pair = Py_BuildValue("iK", pe, (unsigned long long)note);
        if (!pair || PyDict_SetItem(notes, PyTuple_GetItem(pair, 0), PyTuple_GetItem(pair, 1)))
            Py_CLEAR(notes);
        Py_XDECREF(pair);
    }
    return notes;
}

static PyObject *instance_interrupt(struct instance_object *self, PyObject *args)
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
    {"finish", (PyCFunction)instance_finish, METH_VARARGS, NULL},
    {"leavers", (PyCFunction)instance_leavers, METH_NOARGS, NULL},
    {"leave", (PyCFunction)instance_leave, METH_VARARGS, NULL},
    {"interrupt", (PyCFunction)instance_interrupt, METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"pe", T_INT, offsetof(struct instance_object, pe), READONLY, NULL},
    {"npes", T_INT, offsetof(struct instance_object, npes), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, instance_new},
    {Py_tp_dealloc, instance_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {0},
};

PyType_Spec instance_spec = {"isomem._native.Instance", sizeof(struct instance_object), 0,
                             Py_TPFLAGS_DEFAULT, slots};
