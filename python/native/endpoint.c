/* Endpoints, and the handles of their regions, peers and transfers. Only waits release the GIL, so
 * nothing else can meet a handle that is being released. */
#include "native.h"

#include <structmember.h>
#include <sys/queue.h>

struct endpoint_object {
    PyObject ob_base;
    shmemx_endpoint_t handle; /* NULL once it is closed */
    unsigned forks;
    _Atomic int waiters; /* threads that use it without the GIL */
    unsigned long long id;
    PyObject *address;
};

/* A region, a peer or a transfer. */
struct handle_object {
    PyObject ob_base;
    struct endpoint_object *endpoint;
    void *handle;
    PyObject *memory; /* that the library may still touch */
    bool has_succeeded;
    uint64_t fetched;
    /* A region lists the transfers that have it as their local memory, and they refer to it. */
    LIST_HEAD(, handle_object) users;
    LIST_ENTRY(handle_object) user_entry;
    struct handle_object *region;
};

static PyTypeObject *region_type, *peer_type, *transfer_type;

static PyObject *raise_last(int status) { return raise_error(status, shmemx_error_text()); }

static bool is_open(const struct endpoint_object *endpoint)
{
    return endpoint->handle || raise_error(-EBADF, "the endpoint is closed");
}

static struct handle_object *held_new(PyTypeObject *type, struct endpoint_object *endpoint,
                                      PyObject *memory)
{
    struct handle_object *held =
        is_open(endpoint) ? (struct handle_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (held) {
        held->endpoint = (struct endpoint_object *)Py_NewRef(&endpoint->ob_base);
        held->memory = Py_XNewRef(memory);
    }
    return held;
}

/* Gives the object whose handle a call has made with this status, or raises. */
static PyObject *held_made(struct handle_object *held, int status)
{
    if (!status)
        return &held->ob_base;
    raise_last(status);
    Py_DECREF(&held->ob_base);
    return NULL;
}

/* For a handle through which the library touches nothing any more. */
static void let_go(struct handle_object *held)
{
    if (held->region)
        LIST_REMOVE(held, user_entry);
    Py_CLEAR(held->region);
    Py_CLEAR(held->memory);
}

static void cancel(struct handle_object *transfer)
{
    if (transfer->endpoint->handle && !transfer->has_succeeded)
        transfer->has_succeeded = !shmemx_transfer_cancel(transfer->handle);
}

static PyObject *held_release(struct handle_object *self, PyObject *unused)
{
    (void)unused;
    struct handle_object *user;
    LIST_FOREACH (user, &self->users, user_entry)
        cancel(user);
    PyTypeObject *type = Py_TYPE(&self->ob_base);
    void *handle = self->endpoint->handle ? self->handle : NULL;
    self->handle = NULL;
    if (type == region_type)
        shmemx_region_revoke(handle);
    else if (type == peer_type)
        shmemx_peer_drop(handle);
    else
        shmemx_transfer_free(handle);
    let_go(self);
    Py_RETURN_NONE;
}

static void held_dealloc(struct handle_object *self)
{
    Py_DECREF(held_release(self, NULL));
    Py_DECREF(&self->endpoint->ob_base);
    object_free(self);
}

/* ---- Transfers ---- */

static PyObject *transfer_wait(struct handle_object *self, PyObject *timeout)
{
    double seconds = PyFloat_AsDouble(timeout);
    if (self->has_succeeded)
        Py_RETURN_TRUE;
    if (PyErr_Occurred() || !is_open(self->endpoint))
        return NULL;
    int status = shmemx_transfer_test(self->handle);
    double deadline = status == -EINPROGRESS ? clock_seconds() + seconds : 0;
    while (status == -EINPROGRESS || status == -ETIME) {
        if (PyErr_CheckSignals() || !is_open(self->endpoint))
            return NULL;
        if (clock_seconds() >= deadline)
            Py_RETURN_FALSE;
        shmemx_transfer_t transfer = self->handle;
        self->endpoint->waiters++;
        WITHOUT_GIL(status = shmemx_transfer_wait(transfer, wait_slice(deadline)),
                    self->endpoint->waiters--);
    }
    PyObject *result = status ? raise_last(status) : Py_NewRef(Py_True);
    self->has_succeeded = !status;
    let_go(self);
    return result;
}

static PyObject *transfer_is_over(struct handle_object *self, PyObject *unused)
{
    (void)unused;
    if (self->has_succeeded || !self->endpoint->handle)
        Py_RETURN_TRUE;
    int status = shmemx_transfer_wait(self->handle, -1);
    self->has_succeeded = !status;
    return PyBool_FromLong(status != -ETIME);
}

static PyObject *transfer_cancel(struct handle_object *self, PyObject *unused)
{
    (void)unused;
    cancel(self);
    let_go(self);
    return PyBool_FromLong(self->has_succeeded);
}

static PyObject *transfer_finish(struct handle_object *self, PyObject *timeout)
{
    PyObject *result = transfer_wait(self, timeout);
    Py_DECREF(transfer_cancel(self, NULL));
    if (!result)
        return NULL;
    Py_DECREF(result);
    return self->has_succeeded
               ? Py_NewRef(Py_None)
               : PyErr_Format(PyExc_TimeoutError,
                              "the peer has not answered within %S s, so this was cancelled",
                              timeout);
}

/* ---- Peers ---- */

static struct handle_object *transfer_new(struct handle_object *peer, PyObject *memory)
{
    if (is_open(peer->endpoint) && !peer->handle)
        raise_error(-EBADF, "the peer has been dropped");
    return PyErr_Occurred() ? NULL : held_new(transfer_type, peer->endpoint, memory);
}

static PyObject *peer_move(struct handle_object *self, PyObject *args)
{
    shmemx_access_t access = {0};
    int writes;
    PyObject *memory, *local;
    if (!PyArg_ParseTuple(args, "pO&nOOy#LO&nL(LL)z#", &writes, address_from, &access.local,
                          &access.local_bytes, &memory, &local, &access.descriptor,
                          &access.descriptor_bytes, &access.offset, address_from, &access.ranges,
                          &access.range_count, &access.repeats, &access.local_stride,
                          &access.remote_stride, &access.notification, &access.notification_bytes))
        return NULL;
    struct handle_object *region =
        Py_IS_TYPE(local, region_type) ? (struct handle_object *)local : NULL;
    if (region && !region->handle)
        return PyErr_Format(PyExc_ValueError, "the region is revoked");
    struct handle_object *transfer = transfer_new(self, memory);
    if (transfer && region) {
        transfer->region = (struct handle_object *)Py_NewRef(local);
        LIST_INSERT_HEAD(&region->users, transfer, user_entry);
    }
    return transfer ? held_made(transfer, (writes ? shmemx_peer_write : shmemx_peer_read)(
                                              self->handle, &access, (void *)&transfer->handle))
                    : NULL;
}

static PyObject *peer_atomic(struct handle_object *self, PyObject *args)
{
    shmemx_atomic_t atomic = {0};
    if (!PyArg_ParseTuple(args, "iy#LnKK", &atomic.op, &atomic.descriptor, &atomic.descriptor_bytes,
                          &atomic.offset, &atomic.bytes, &atomic.value, &atomic.expected))
        return NULL;
    struct handle_object *transfer = transfer_new(self, NULL);
    return transfer
               ? held_made(transfer, shmemx_peer_atomic(self->handle, &atomic, &transfer->fetched,
                                                        (void *)&transfer->handle))
               : NULL;
}

static PyObject *peer_notify(struct handle_object *self, PyObject *args)
{
    const char *data;
    Py_ssize_t bytes;
    struct handle_object *transfer =
        PyArg_ParseTuple(args, "y#", &data, &bytes) ? transfer_new(self, NULL) : NULL;
    return transfer ? held_made(transfer, shmemx_peer_notify(self->handle, data, (size_t)bytes,
                                                             (void *)&transfer->handle))
                    : NULL;
}

static PyObject *peer_info(struct handle_object *self, PyObject *unused)
{
    (void)unused;
    shmemx_peer_info_t info = {.path = "none"};
    int status = self->endpoint->handle ? shmemx_peer_info(self->handle, &info) : -EBADF;
    return Py_BuildValue("KsN", (unsigned long long)info.id, info.path, PyBool_FromLong(!status));
}

/* ---- Endpoints ---- */

static PyObject *endpoint_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    shmemx_endpoint_attr_t attr = {0};
    int shares_memory;
    struct endpoint_object *self = PyArg_ParseTuple(args, "zp", &attr.interface, &shares_memory)
                                       ? (struct endpoint_object *)PyType_GenericAlloc(type, 0)
                                       : NULL;
    if (!self)
        return NULL;
    attr.flags = shares_memory ? 0 : SHMEMX_ENDPOINT_NO_SHARED_MEMORY;
    self->forks = fork_count;
    int status = shmemx_endpoint_create(&attr, &self->handle);
    size_t bytes;
    const char *address = shmemx_endpoint_address(self->handle, &bytes);
    self->id = shmemx_endpoint_id(self->handle);
    self->address =
        status ? raise_last(status) : PyBytes_FromStringAndSize(address, (Py_ssize_t)bytes);
    if (self->address)
        return &self->ob_base;
    Py_DECREF(&self->ob_base);
    return NULL;
}

/* Until the endpoint is destroyed, a handle's release must not let go of its memory. So the GIL is
 * kept, and the waiters say that they have left the library before they take it again. */
static PyObject *endpoint_close(struct endpoint_object *self, PyObject *unused)
{
    (void)unused;
    while (self->waiters && self->forks == fork_count)
        usleep(200);
    shmemx_endpoint_destroy(self->handle);
    self->handle = NULL;
    Py_RETURN_NONE;
}

static void endpoint_dealloc(struct endpoint_object *self)
{
    shmemx_endpoint_destroy(self->handle);
    Py_XDECREF(self->address);
    object_free(self);
}

static PyObject *endpoint_register(struct endpoint_object *self, PyObject *args)
{
    void *start;
    size_t bytes;
    int is_writable;
    PyObject *memory;
    struct handle_object *region =
        PyArg_ParseTuple(args, "O&nOp", address_from, &start, &bytes, &memory, &is_writable)
            ? held_new(region_type, self, memory)
            : NULL;
    if (!region ||
        !held_made(region, shmemx_region_register(self->handle, start, bytes,
                                                  is_writable ? SHMEMX_REGION_WRITABLE : 0,
                                                  (void *)&region->handle)))
        return NULL;
    const void *descriptor = shmemx_region_descriptor(region->handle, &bytes);
    return Py_BuildValue("Ny#", region, descriptor, (Py_ssize_t)bytes);
}

static PyObject *endpoint_connect(struct endpoint_object *self, PyObject *args)
{
    const char *address;
    Py_ssize_t bytes;
    struct handle_object *peer =
        PyArg_ParseTuple(args, "y#", &address, &bytes) ? held_new(peer_type, self, NULL) : NULL;
    struct handle_object *hello = peer ? held_new(transfer_type, self, NULL) : NULL;
    if (hello &&
        held_made(hello, shmemx_endpoint_connect(self->handle, address, (size_t)bytes,
                                                 (void *)&peer->handle, (void *)&hello->handle)))
        return Py_BuildValue("NN", peer, hello);
    Py_XDECREF((PyObject *)peer);
    return NULL;
}

static PyObject *endpoint_receive(struct endpoint_object *self, PyObject *timeout)
{
    double deadline = clock_seconds() + PyFloat_AsDouble(timeout);
    if (PyErr_Occurred() || !is_open(self))
        return NULL;
    shmemx_notification_t notification;
    int status = shmemx_endpoint_receive(self->handle, &notification, -1);
    while (status == -ETIME) {
        if (PyErr_CheckSignals() || !is_open(self))
            return NULL;
        if (clock_seconds() >= deadline)
            Py_RETURN_NONE;
        shmemx_endpoint_t endpoint = self->handle;
        self->waiters++;
        WITHOUT_GIL(status = shmemx_endpoint_receive(endpoint, &notification, wait_slice(deadline)),
                    self->waiters--);
    }
    return status ? raise_last(status)
                  : Py_BuildValue("Ky#", (unsigned long long)notification.sender, notification.data,
                                  (Py_ssize_t)notification.bytes);
}

static PyObject *region_info(PyObject *module, PyObject *args)
{
    (void)module;
    const char *descriptor;
    Py_ssize_t bytes;
    shmemx_region_info_t info;
    if (!PyArg_ParseTuple(args, "y#", &descriptor, &bytes))
        return NULL;
    int status = shmemx_region_info(descriptor, (size_t)bytes, &info);
    return status ? raise_last(status)
                  : Py_BuildValue("KK", (unsigned long long)info.owner,
                                  (unsigned long long)info.bytes);
}

/* ---- Types ---- */

#define METHOD(name, function, flags)                                                              \
    {                                                                                              \
        name, (PyCFunction)(function), flags, NULL                                                 \
    }

static PyMethodDef endpoint_methods[] = {METHOD("close", endpoint_close, METH_NOARGS),
                                         METHOD("register", endpoint_register, METH_VARARGS),
                                         METHOD("connect", endpoint_connect, METH_VARARGS),
                                         METHOD("receive", endpoint_receive, METH_O),
                                         {0}};
static PyMethodDef region_methods[] = {METHOD("release", held_release, METH_NOARGS), {0}};
static PyMethodDef peer_methods[] = {
    METHOD("release", held_release, METH_NOARGS), METHOD("move", peer_move, METH_VARARGS),
    METHOD("atomic", peer_atomic, METH_VARARGS),  METHOD("notify", peer_notify, METH_VARARGS),
    METHOD("info", peer_info, METH_NOARGS),       {0}};
static PyMethodDef transfer_methods[] = {METHOD("wait", transfer_wait, METH_O),
                                         METHOD("finish", transfer_finish, METH_O),
                                         METHOD("is_over", transfer_is_over, METH_NOARGS),
                                         METHOD("cancel", transfer_cancel, METH_NOARGS),
                                         {0}};
static PyMethodDef functions[] = {METHOD("region_info", region_info, METH_VARARGS), {0}};

static PyMemberDef endpoint_members[] = {
    {"id", T_ULONGLONG, offsetof(struct endpoint_object, id), READONLY, NULL},
    {"address", T_OBJECT, offsetof(struct endpoint_object, address), READONLY, NULL},
    {0}};
static PyMemberDef held_members[] = {
    {"fetched", T_ULONGLONG, offsetof(struct handle_object, fetched), READONLY, NULL}, {0}};

static PyTypeObject *add_held_type(PyObject *module, const char *name, PyMethodDef *methods)
{
    PyType_Slot slots[] = {{Py_tp_dealloc, held_dealloc},
                           {Py_tp_methods, methods},
                           {Py_tp_members, held_members},
                           {0}};
    return add_type(module, &(PyType_Spec){name, sizeof(struct handle_object), 0,
                                           Py_TPFLAGS_DISALLOW_INSTANTIATION, slots});
}

bool add_endpoint_types(PyObject *module)
{
    PyType_Slot slots[] = {{Py_tp_new, endpoint_new},
                           {Py_tp_dealloc, endpoint_dealloc},
                           {Py_tp_methods, endpoint_methods},
                           {Py_tp_members, endpoint_members},
                           {0}};
    return add_type(module, &(PyType_Spec){"isomem._native.Endpoint",
                                           sizeof(struct endpoint_object), 0, 0, slots}) &&
           (region_type = add_held_type(module, "isomem._native.Region", region_methods)) &&
           (peer_type = add_held_type(module, "isomem._native.Peer", peer_methods)) &&
           (transfer_type = add_held_type(module, "isomem._native.Transfer", transfer_methods)) &&
           !PyModule_AddFunctions(module, functions);
}
