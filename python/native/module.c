/* The module's entry point, and the helpers that its other files share. */
#include "native.h"

PyTypeObject *instance_type, *team_type, *request_type;
unsigned fork_count;
static PyObject *error_type, *find_site;
static _Thread_local bool has_site;

PyObject *raise_error(int status, const char *text)
{
    PyObject *error = PyObject_CallFunction(
        error_type, "Ni", PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"), -status);
    if (error)
        PyErr_SetObject(error_type, error);
    Py_XDECREF(error);
    return NULL;
}

int address_from(PyObject *number, void *address)
{
    void *pointer = *(void **)address = PyLong_AsVoidPtr(number);
    return pointer || !PyErr_Occurred();
}

void object_free(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double wait_slice(double deadline)
{
    double left = deadline - clock_seconds();
    return left > WAIT_SLICE ? WAIT_SLICE : left > 1e-6 ? left : 1e-6;
}

PyObject *wait_site_begin(bool is_endless)
{
    const char *call, *file;
    int line;
    PyObject *site = PyObject_CallNoArgs(find_site);
    if (site && PyArg_ParseTuple(site, "yyi", &call, &file, &line))
        shmemx_set_wait_site(call, file, line, is_endless);
    else
        Py_CLEAR(site);
    has_site = site;
    return site;
}

static int raise_again(void *error)
{
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)error), error);
    Py_DECREF((PyObject *)error);
    return -1;
}

/* Finding the site runs Python, and so may run a signal's handler. What that raises comes after the
 * call, as it would have without a profile. */
PyObject *profile_site_begin(void)
{
    if (has_site || PyErr_Occurred() || !PyEval_GetFrame())
        return NULL;
    PyObject *site = wait_site_begin(false), *type, *error, *traceback;
    if (site)
        return site;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (PyErr_GivenExceptionMatches(type, PyExc_RecursionError) ||
        Py_AddPendingCall(raise_again, error))
        Py_XDECREF(error);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return NULL;
}

void wait_site_end(PyObject *site)
{
    if (!site)
        return;
    shmemx_set_wait_site(NULL, NULL, 0, false);
    has_site = false;
    Py_DECREF(site);
}

static PyObject *unique_id(PyObject *module, PyObject *args)
{
    (void)module;
    const char *address;
    if (!PyArg_ParseTuple(args, "z", &address))
        return NULL;
    shmemx_uniqueid_t id;
    int status = address ? shmemx_get_uniqueid_at(&id, address) : shmemx_get_uniqueid(&id);
    return status ? raise_error(status, shmemx_error_text())
                  : PyBytes_FromStringAndSize(id.bytes, sizeof id.bytes);
}

static PyObject *join_handle(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    shmemx_join_handle_t handle;
    int status = shmemx_get_join_handle(&handle);
    return status ? raise_error(status, shmemx_error_text())
                  : PyBytes_FromStringAndSize(handle.bytes, sizeof handle.bytes);
}

static PyObject *reap(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    instances_reap();
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"join_handle", join_handle, METH_NOARGS, NULL},
    {"reap", reap, METH_NOARGS, NULL},
    {"unique_id", unique_id, METH_VARARGS, NULL},
    {"address_of", memory_address_of, METH_O, NULL},
    {0},
};

static void count_fork(void) { fork_count++; }

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && !PyModule_AddType(module, type) ? type : NULL;
}

static bool find_helpers(void)
{
    PyObject *errors = PyImport_ImportModule("isomem._errors");
    error_type = errors ? PyObject_GetAttrString(errors, "Error") : NULL;
    find_site = error_type ? PyObject_GetAttrString(errors, "find_site") : NULL;
    Py_XDECREF(errors);
    return find_site;
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "isomem._native",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    if (!module || !find_helpers() || PyModule_AddFunctions(module, rma_functions) ||
        PyModule_AddFunctions(module, strided_functions) ||
        PyModule_AddFunctions(module, cuda_functions) ||
        PyModule_AddFunctions(module, moe_functions) ||
        PyModule_AddFunctions(module, queue_functions) ||
        PyModule_AddStringConstant(module, "VERSION", ISOMEM_VERSION) ||
        PyModule_AddIntConstant(module, "ENDLESS", WAIT_ENDLESS) ||
        PyModule_AddIntConstant(module, "CONTINUED", WAIT_CONTINUED) ||
        !(instance_type = add_type(module, &instance_spec)) ||
        !(request_type = add_type(module, &request_spec)) ||
        !(team_type = add_type(module, &team_spec)) || !add_type(module, &memory_spec) ||
        !add_endpoint_types(module)) {
        Py_XDECREF(module);
        return NULL;
    }
    pthread_atfork(NULL, NULL, count_fork);
    on_exit(instances_linger, NULL);
    return module;
}
