/* Layers and routings of <isomem/moe.h>. Neither refers to its team, so neither keeps an instance
 * alive; each call is given the team again. */
#include "native.h"

#include <isomem/moe.h>

static const char layer_name[] = "isomem.moe.layer", routing_name[] = "isomem.moe.routing";

static void layer_drop(PyObject *capsule)
{
    shmemx_moe_destroy(PyCapsule_GetPointer(capsule, layer_name));
}

static void routing_drop(PyObject *capsule)
{
    shmemx_routing_destroy(PyCapsule_GetPointer(capsule, routing_name));
}

/* Converters for "O&". */
static int layer_from(PyObject *capsule, void *moe)
{
    return (*(shmemx_moe_t *)moe = PyCapsule_GetPointer(capsule, layer_name)) != NULL;
}

static int routing_from(PyObject *capsule, void *routing)
{
    return (*(shmemx_routing_t *)routing = PyCapsule_GetPointer(capsule, routing_name)) != NULL;
}

static int rows_from(PyObject *tuple, void *out)
{
    shmemx_rows_t *rows = out;
    return PyArg_ParseTuple(tuple, "O&nniO&n", address_from, &rows->values, &rows->count,
                            &rows->hidden, &rows->type, address_from, &rows->scales,
                            &rows->scales_per_row);
}

static PyObject *moe_create(PyObject *module, PyObject *args)
{
    (void)module;
    struct team_object *team;
    shmemx_moe_attr_t attr;
    if (!PyArg_ParseTuple(args, "O!iO&ii", team_type, &team, &attr.experts, address_from,
                          &attr.expert_pes, &attr.layout, &attr.alignment) ||
        !instance_is_usable(team->instance))
        return NULL;
    shmemx_moe_t moe;
    int status = shmemx_moe_create(team->handle, &attr, &moe);
    PyObject *capsule = status ? raise_error(status, shmemx_error_text())
                               : PyCapsule_New(moe, layer_name, layer_drop);
    if (!capsule)
        shmemx_moe_destroy(moe);
    return capsule;
}

static struct pending_operation *begin(struct team_object *team, PyObject *owner)
{
    return instance_is_usable(team->instance) ? operation_new(team->instance, &team->ob_base, owner)
                                              : NULL;
}

/* The bits of so many bfloat16 values as floats, for the caller to free. */
static uint32_t *widen(const char *values, size_t count)
{
    uint32_t *floats = PyMem_Calloc(count, sizeof *floats);
    if (!floats)
        PyErr_NoMemory();
    for (size_t i = 0; floats && i < count; i++) {
        uint16_t value;
        memcpy(&value, values + i * sizeof value, sizeof value);
        floats[i] = (uint32_t)value << 16;
    }
    return floats;
}

static PyObject *moe_route(PyObject *module, PyObject *args)
{
    (void)module;
    struct team_object *team;
    shmemx_moe_t moe;
    void *experts, *weights;
    Py_ssize_t tokens;
    int is_bfloat16, top, status;
    uint32_t *widened = NULL;
    struct pending_operation *operation;
    if (!PyArg_ParseTuple(args, "O!O&O&O&pni", team_type, &team, layer_from, &moe, address_from,
                          &experts, address_from, &weights, &is_bfloat16, &tokens, &top) ||
        (is_bfloat16 && !(weights = widened = widen(weights, (size_t)tokens * (size_t)top))))
        return NULL;
    if (!(operation = begin(team, Py_None))) {
        PyMem_Free(widened);
        return NULL;
    }
    shmemx_routing_t routing;
    WITHOUT_GIL(status = shmemx_moe_route(moe, experts, weights, (size_t)tokens, top, &routing,
                                          &operation->handle));
    PyMem_Free(widened);
    PyObject *request = request_new(operation, status);
    PyObject *capsule = request ? PyCapsule_New((void *)routing, routing_name, routing_drop) : NULL;
    if (capsule)
        return Py_BuildValue("NN", request, capsule);
    Py_XDECREF(request);
    shmemx_routing_destroy(routing);
    return NULL;
}

static PyObject *moe_transfer(PyObject *module, PyObject *args)
{
    (void)module;
    struct team_object *team;
    PyObject *owner;
    shmemx_routing_t routing;
    shmemx_rows_t dest, source;
    void *weights;
    int combines, status;
    struct pending_operation *operation;
    if (!PyArg_ParseTuple(args, "O!OO&pO&O&O&", team_type, &team, &owner, routing_from, &routing,
                          &combines, rows_from, &dest, rows_from, &source, address_from,
                          &weights) ||
        !(operation = begin(team, owner)))
        return NULL;
    shmemx_request_t *request = &operation->handle;
    WITHOUT_GIL(status = combines
                             ? shmemx_moe_combine(routing, &dest, &source, weights, NULL, request)
                             : shmemx_moe_dispatch(routing, &dest, &source, request));
    return request_new(operation, status);
}

static PyObject *moe_tables(PyObject *module, PyObject *capsule)
{
    (void)module;
    shmemx_routing_t routing;
    return routing_from(capsule, &routing)
               ? Py_BuildValue("nnnnnn", routing->rows, routing->counts, routing->starts,
                               routing->experts, routing->weights, routing->slots)
               : NULL;
}

static PyObject *copy(PyObject *module, PyObject *args)
{
    (void)module;
    void *dest, *source;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "O&O&n", address_from, &dest, address_from, &source, &bytes))
        return NULL;
    if (bytes)
        memcpy(dest, source, (size_t)bytes);
    Py_RETURN_NONE;
}

PyMethodDef moe_functions[] = {
    {"moe_create", moe_create, METH_VARARGS, NULL},
    {"moe_route", moe_route, METH_VARARGS, NULL},
    {"moe_transfer", moe_transfer, METH_VARARGS, NULL},
    {"moe_tables", moe_tables, METH_O, NULL},
    {"copy", copy, METH_VARARGS, NULL},
    {0},
};
