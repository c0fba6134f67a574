/* isomem._native: the library's calls on plain addresses. The Python modules check the arguments.
 * Whatever may wait or copy releases the GIL. isomem/_native.pyi describes each method. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030a0000
#include <Python.h>

#include <isomem/profile.h>
#include <pthread.h>
#include <shmemx.h>
#include <stdbool.h>

/* How long a wait lasts before Python's signal handlers get their turn, in seconds. */
#define WAIT_SLICE 0.05

/* The kinds of a request's wait, which _native.pyi describes. */
enum { WAIT_BRIEF, WAIT_ENDLESS, WAIT_CONTINUED };

/* Runs a statement without the GIL. A profile counts its calls at the program's line. */
#define WITHOUT_GIL(...)                                                                           \
    do {                                                                                           \
        PyObject *site_ = isomem_profile_is_on() ? profile_site_begin() : NULL;                    \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        __VA_ARGS__;                                                                               \
        PyEval_RestoreThread(thread_);                                                             \
        wait_site_end(site_);                                                                      \
    } while (0)

/* The library's instance lasts as long as this object. Teams, requests and arrays refer to it, so
 * none outlives its memory. */
struct instance_object {
    PyObject ob_base;
    shmemx_instance_t handle;
    int pe, npes;
    unsigned forks;     /* `fork_count` in the process that started it */
    shmem_team_t world; /* unlike SHMEM_TEAM_WORLD, it is valid whichever instance is current */
    bool leaving;
    bool failure_is_known; /* the program has had an exception for it, or has caused it */
    shmemx_request_t last_barrier;
    struct instance_object *next_open;
};

struct team_object {
    PyObject ob_base;
    struct instance_object *instance;
    shmem_team_t handle;
    Py_ssize_t size;
    bool is_isolated;
    bool failure_is_known; /* of the isolated team */
};

extern PyTypeObject *instance_type, *team_type, *request_type;
extern PyType_Spec instance_spec, team_spec, request_spec, memory_spec;
extern PyMethodDef rma_functions[], strided_functions[], cuda_functions[], moe_functions[],
    queue_functions[];
extern unsigned fork_count;

/* Raises isomem.Error, and returns NULL. */
PyObject *raise_error(int status, const char *text);

/* A converter for "O&", from an int to a pointer. */
int address_from(PyObject *number, void *address);

/* Frees an object of one of our types, at the end of its destructor. */
void object_free(void *object);

/* The deadline is in seconds of clock_seconds(), and infinite for none. */
double clock_seconds(void);

/* How long the next part of a wait may last. Never 0, which the library takes for no limit. */
double wait_slice(double deadline);

/* Raises, and returns false, in a forked child. */
bool instance_is_usable(const struct instance_object *instance);

/* Raises the instance's failure, or else this thread's last error. Returns NULL. */
PyObject *instance_raise(struct instance_object *instance, int status);

/* The same for the failure of a team, if that is isolated. */
PyObject *team_raise(PyObject *team, int status);

shmem_team_t team_handle(PyObject *team);

/* Has the table of waits show this thread at the program's line, until wait_site_end() is given
 * the result. NULL means an exception. */
PyObject *wait_site_begin(bool is_endless);
void wait_site_end(PyObject *site);

/* The same unless the thread has a site already. It raises nothing, and may give NULL. */
PyObject *profile_site_begin(void);

/* Makes it the thread's current one, and returns the one that was. With the GIL held throughout,
 * that one cannot end before it is restored. */
shmemx_instance_t instance_swap(shmemx_instance_t handle);

/* Lets go of the instances that all PEs have left. */
void instances_reap(void);

/* An exit handler. After a successful exit, it stays for as long as other PEs may need us. */
void instances_linger(int status, void *unused);

/* An operation under way. It is apart from its Python object, which may be dropped first. */
struct pending_operation {
    shmemx_request_t handle;
    shmemx_message_t message;
    int status;
    pthread_mutex_t lock; /* held by the thread that tests or waits */
    struct instance_object *instance;
    PyObject *team, *buffers;
    struct pending_operation *next_orphan;
};

/* Holds on to `team` and `buffers` until the operation is over. */
struct pending_operation *operation_new(struct instance_object *instance, PyObject *team,
                                        PyObject *buffers);

/* Makes the Request of an operation whose start gave `status`, or raises. */
PyObject *request_new(struct pending_operation *operation, int status);

/* Tests up to `most` of the operations that nobody waits for, and frees those that are over. */
void orphans_reap(size_t most);

/* A converter for "O&". It also makes the instance the thread's current one. */
int instance_from(PyObject *object, void *instance);

/* Returns `result`, unless the current instance has failed. */
PyObject *unless_failed(struct instance_object *instance, PyObject *result);

/* The library would end the job for a bad PE, or memory that is not symmetric. Here they raise. */
bool is_reachable(const struct instance_object *instance, const char *address, Py_ssize_t bytes,
                  int pe);

#define DIMENSIONS_MAX 16

/* Where the elements of an array are. Strides count bytes. */
struct array_layout {
    char *start;
    Py_ssize_t bytes, item_bytes;
    int ndim;
    Py_ssize_t shape[DIMENSIONS_MAX], strides[DIMENSIONS_MAX];
};

/* A converter for "O&", from (address, shape, strides, item size). */
int layout_from(PyObject *tuple, void *layout);

PyObject *memory_address_of(PyObject *module, PyObject *object);

/* The module keeps the type for good. */
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);

bool add_endpoint_types(PyObject *module);
