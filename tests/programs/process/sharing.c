/* Two ranks of one node, or their threads, work through the same memory.
 * Prints "ok". Each case is built alone, so that `auto` sees only what that one imports. */
#include "../expect.h"

static int rank;

#if defined OPENMP
#include <omp.h>
enum { LEVEL = MPI_THREAD_FUNNELED };

static int own;
#pragma omp threadprivate(own)

/* The other rank runs while this one is inside a parallel region. */
static void run(void)
{
    int team = 3 - rank, theirs = 0, intact = 0;
    omp_set_dynamic(0);
    omp_set_num_threads(team);
#pragma omp parallel
    {
        own = 10 * team + omp_get_thread_num();
#pragma omp master
        MPI_Sendrecv(&team, 1, MPI_INT, 1 - rank, 0, &theirs, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
#pragma omp parallel reduction(+ : intact)
    intact += own == 10 * team + omp_get_thread_num();
    EXPECT(theirs == 2 + rank && intact == team);
}

#elif defined SERIALIZED
#include <pthread.h>
enum { LEVEL = MPI_THREAD_SERIALIZED };

static void *reduce(void *sum)
{
    int is_main;
    MPI_Is_thread_main(&is_main);
    EXPECT(!is_main);
    MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    return NULL;
}

static void run(void)
{
    int sum = 5 + rank;
    pthread_t thread;
    pthread_create(&thread, NULL, reduce, &sum);
    pthread_join(thread, NULL);
    EXPECT(sum == 11);
}

#else
enum { LEVEL = MPI_THREAD_SINGLE };

/* The ranks count in turn in a shared window. The later waits make no MPI call at all. */
static void run(void)
{
    _Atomic int *count;
    int unit;
    MPI_Aint bytes;
    MPI_Win window;
    MPI_Win_allocate_shared(sizeof *count, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &count, &window);
    *count = 0;
    MPI_Win_shared_query(window, 0, &bytes, &unit, &count);
    MPI_Win_lock_all(0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int next = rank; next < 12; next += 2) {
        while (*count < next)
            if (next < 6) MPI_Win_sync(window);
        ++*count;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT(*count == 12);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}
#endif

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, LEVEL, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    EXPECT(level >= LEVEL);
    run();
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
