/* multiple CASE, on two ranks: threads that are in MPI calls at once. Prints "ok". */
#include "../expect.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 20, LONG = 30000 };

static int rank;
static MPI_Comm comms[THREADS];
static MPI_Request general;

/* The ranks start their threads in opposite orders, so one call at a time would hang. */
static void *swap(void *argument)
{
    int number = (long)argument, is_main, *data = malloc(LONG * sizeof *data);
    MPI_Is_thread_main(&is_main);
    EXPECT(!is_main);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 2 ? LONG : 1, sum;
        data[count - 1] = 1000 * rank + 100 * number + round;
        MPI_Sendrecv_replace(data, count, MPI_INT, 1 - rank, number, 1 - rank, number, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        EXPECT(data[count - 1] == 1000 * (1 - rank) + 100 * number + round);
        MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, comms[number]);
        EXPECT(sum == 2 * number);
    }
    free(data);
    return NULL;
}

static void *probe(void *argument)
{
    int number = (long)argument, value = number;
    MPI_Message message;
    MPI_Send(&value, 1, MPI_INT, 1 - rank, number, MPI_COMM_WORLD);
    MPI_Mprobe(1 - rank, number, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT(value == number);
    return NULL;
}

/* One thread waits for what another of its own rank does after a sleep. */
static void *late(void *argument)
{
    int number = (long)argument, value = 7;
    if (number == 0) MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    if (number == 1) usleep(20000), MPI_Ssend(&value, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    if (number == 2) MPI_Wait(&(MPI_Request){general}, MPI_STATUS_IGNORE);
    if (number == 3) usleep(10000), MPI_Grequest_complete(general);
    return NULL;
}

static _Atomic int is_over;

/* Any thread's poll may complete the collectives of thread 0, whose results must be there when it returns. */
static void *among_polls(void *argument)
{
    int flag;
    while (argument && !is_over) MPI_Iprobe(0, 99, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
    for (int value = 1; !argument && value <= 200; value++) {
        int sum = 0;
        MPI_Request request;
        MPI_Iallreduce(&value, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        EXPECT(sum == 2 * value);
    }
    is_over = 1;
    return NULL;
}

static void *stuck(void *argument)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, (long)argument, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

static int query(void *state, MPI_Status *status) { return MPI_SUCCESS; }
static int release(void *state) { return MPI_SUCCESS; }
static int cancel(void *state, int is_complete) { return MPI_SUCCESS; }

static void in_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) pthread_create(threads + i, NULL, work, (void *)(rank ? THREADS - 1 - i : i));
    for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 1) in_threads(stuck);
    EXPECT(level == MPI_THREAD_MULTIPLE);
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, comms + i);
    in_threads(swap);
    in_threads(probe);
#ifndef MPICH /* With few cores, the polls keep its lock from thread 0 for minutes. */
    in_threads(among_polls);
#endif
    MPI_Grequest_start(query, release, cancel, NULL, &general);
    double began = MPI_Wtime();
    in_threads(late);
    EXPECT(MPI_Wtime() - began >= 0.02);
    for (int i = 0; i < THREADS; i++) MPI_Comm_free(comms + i);
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
