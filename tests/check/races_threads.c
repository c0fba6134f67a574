/* Races that POSIX threads and OpenMP decide. */
#include "pair.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static atomic_int ready;

static void send(void) { AT(shmem_int_put(&y, &x, 1, !me)); }
static void fill(void) { AT(STORE(x, 1)); }

static pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    return thread;
}

#define THREAD(name) static void *name(__attribute__((unused)) void *unused)

THREAD(sender) { return send(), NULL; }

PAIR(store_after_create, 2, "'x'")
{
    FIX(fill());
    pthread_t thread = start(sender);
    EITHER(fill(), 0);
    pthread_join(thread, NULL);
}

PAIR(store_before_join, 2, "'x'")
{
    pthread_t thread = start(sender);
    EITHER(fill(), 0);
    pthread_join(thread, NULL);
    FIX(fill());
}

THREAD(putter) { return AT(shmem_int_p(&x, 1, !me)), NULL; }

PAIR(join_does_not_complete, 2, "call quiet")
{
    pthread_join(start(putter), NULL);
    FIX(shmem_quiet());
    shmem_sync_all();
    AT(LOAD(x));
}

THREAD(sender_with_mutex)
{
    pthread_mutex_lock(&mutex);
    send();
    pthread_mutex_unlock(&mutex);
    return NULL;
}

PAIR(mutex_on_one_side, 2, "'x'")
{
    pthread_t thread = start(sender_with_mutex);
    FIX(pthread_mutex_lock(&mutex));
    fill();
    FIX(pthread_mutex_unlock(&mutex));
    pthread_join(thread, NULL);
}

THREAD(sender_with_rwlock)
{
    pthread_rwlock_rdlock(&rwlock);
    send();
    pthread_rwlock_unlock(&rwlock);
    return NULL;
}

PAIR(rwlock_on_one_side, 2, "'x'")
{
    pthread_t thread = start(sender_with_rwlock);
    FIX(pthread_rwlock_wrlock(&rwlock));
    fill();
    FIX(pthread_rwlock_unlock(&rwlock));
    pthread_join(thread, NULL);
}

THREAD(signalling_filler)
{
    FIX(fill());
    pthread_mutex_lock(&mutex);
    flag = 1;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
    EITHER(fill(), 0);
    return NULL;
}

PAIR(store_after_the_condition, 2, "'x'")
{
    pthread_mutex_lock(&mutex);
    pthread_t thread = start(signalling_filler);
    while (!flag)
        pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    send();
    pthread_join(thread, NULL);
}

THREAD(sender_between_barriers)
{
    pthread_barrier_wait(&barrier);
    send();
    pthread_barrier_wait(&barrier);
    return NULL;
}

PAIR(store_between_the_same_barriers, 2, "'x'")
{
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_t thread = start(sender_between_barriers);
    FIX(fill());
    pthread_barrier_wait(&barrier);
    EITHER(fill(), 0);
    pthread_barrier_wait(&barrier);
    FIX(fill());
    pthread_join(thread, NULL);
}

THREAD(sender_with_semaphore)
{
    FIX(sem_wait(&semaphore));
    return send(), NULL;
}

PAIR(semaphore_not_waited_for, 2, "'x'")
{
    sem_init(&semaphore, 0, 0);
    pthread_t thread = start(sender_with_semaphore);
    fill();
    sem_post(&semaphore);
    pthread_join(thread, NULL);
}

THREAD(sender_with_c11)
{
    while (fixed && !atomic_load(&ready))
        usleep(100);
    return send(), NULL;
}

PAIR(c11_flag_not_waited_for, 2, "'x'")
{
    pthread_t thread = start(sender_with_c11);
    fill();
    atomic_store(&ready, 1);
    pthread_join(thread, NULL);
}

THREAD(awaiting_reader)
{
    FIX(await_flag());
    return AT(LOAD(x)), NULL;
}

PAIR(another_thread_has_waited, 2, "'x'")
{
    pthread_t thread = start(awaiting_reader);
    AT(shmem_int_p(&x, 1, !me));
    shmem_fence();
    raise_flag(!me);
    await_flag();
    pthread_join(thread, NULL);
}

PAIR(omp_threads_put_to_one_place, 2, "'data'")
{
#pragma omp parallel for num_threads(3) schedule(static)
    for (int i = 0; i < 3; i++)
        AT(shmem_int_p(&data[fixed ? i : 0], i, !me));
}

PAIR(omp_barrier_left_out, 2, "'x'")
{
#pragma omp parallel num_threads(2)
    {
#pragma omp barrier
        if (omp_get_thread_num() == 0)
            fill();
        if (fixed) {
#pragma omp barrier
        }
        if (omp_get_thread_num() == 1)
            send();
#pragma omp barrier
    }
    FIX(fill());
}

PAIR(omp_loop_with_nowait, 2, "'data'")
{
#pragma omp parallel num_threads(2)
    {
        if (fixed) {
#pragma omp for schedule(dynamic)
            for (int i = 0; i < 8; i++)
                STORE(data[i], i);
        } else {
#pragma omp for schedule(static) nowait
            for (int i = 0; i < 8; i++)
                AT(STORE(data[i], i));
        }
#pragma omp master
        AT(shmem_int_put(data + 32, data, 8, !me));
    }
}

PAIR(omp_critical_without_quiet, 2, "'x'")
{
#pragma omp parallel num_threads(3)
#pragma omp critical
    {
        AT(shmem_int_p(&x, 1, !me));
        FIX(shmem_quiet());
    }
}

PAIR(omp_lock_on_one_side, 2, "'x'")
{
    omp_lock_t omp_lock;
    omp_init_lock(&omp_lock);
#pragma omp parallel num_threads(2)
    {
        bool locks = fixed || omp_get_thread_num();
        if (locks)
            omp_set_lock(&omp_lock);
        omp_get_thread_num() ? send() : fill();
        if (locks)
            omp_unset_lock(&omp_lock);
    }
    omp_destroy_lock(&omp_lock);
}

PAIR(omp_region_does_not_complete, 2, "call quiet")
{
    for (int round = 0; round < 3; round++) {
#pragma omp parallel for num_threads(2) schedule(dynamic)
        for (int i = 0; i < 8; i++)
            AT(shmem_int_p(&data[8 * round + i], i, !me));
        EITHER(shmem_sync_all(), shmem_barrier_all());
        AT(LOAD(data[8 * round + 7]));
    }
}

PAIR(omp_task_does_not_complete, 2, "has this buffer")
{
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        STORE(x, 1);
        for (int i = 0; i < 8; i++) {
#pragma omp task
            AT(shmem_int_put_nbi(&data[i], &x, 1, !me));
        }
#pragma omp taskwait
        FIX(shmem_quiet());
        fill();
    }
}
