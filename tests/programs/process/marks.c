/* Each rank leaves a mark with its thread, in the way that a macro chooses, and must find it again.
 * With -DLIBRARY this is a shared library that does so. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#if defined LIBRARY
static _Thread_local int kept;
void mark(int value) { kept = value; }
int recall(void) { return kept; }
#elif defined KEY
static pthread_key_t key;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void mark(int value)
{
    pthread_mutex_lock(&mutex);
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, (void *)(intptr_t)value);
}
static int recall(void) { return (intptr_t)pthread_getspecific(key); }
#elif defined MASK
static sigset_t set;
static void mark(int value)
{
    sigaddset(&set, SIGRTMIN + value);
    sigprocmask(SIG_SETMASK, &set, NULL);
}
static int recall(void)
{
    int value = 0;
    sigprocmask(SIG_SETMASK, NULL, &set);
    while (!sigismember(&set, SIGRTMIN + value)) value++;
    return value;
}
#elif defined THREAD
static pthread_t thread;
static void *echo(void *value) { return value; }
static void mark(int value) { pthread_create(&thread, NULL, echo, (void *)(intptr_t)value); }
static int recall(void)
{
    void *value;
    pthread_join(thread, &value);
    return (intptr_t)value;
}
#elif defined _OPENMP
#include <omp.h>
static void mark(int value) { omp_set_num_threads(value); }
static int recall(void) { return omp_get_max_threads(); }
#else
void mark(int value);
int recall(void);
#endif

#ifndef LIBRARY
#include "../expect.h"

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    mark(rank + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(recall() == rank + 1);
    return MPI_Finalize();
}
#endif
