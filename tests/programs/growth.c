/* growth CASE [N]: a call with lists of ranks, or a step that is repeated N times. It ends by printing the peak memory of the
   process that holds the ranks, in KiB, on standard error. */
#include "expect.h"

#define WORLD MPI_COMM_WORLD
#define IS(text) !strcmp(name, text)
static int rank, size;

/* Touched, so that every case takes the same memory for its own arrays. */
static int *ints(int count) {
    int *all = malloc(count * sizeof *all);
    for (int i = 0; i < count; i++) ((volatile int *)all)[i] = 0;
    return all;
}

static void lists(const char *name) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size, got = -1;
    int *sent = ints(size), *received = ints(size), *places = ints(size), *all = ints(size);
    MPI_Group world, some, others, both, rest;
    MPI_Comm comm;
    MPI_Comm_group(WORLD, &world);
    sent[next] = received[last] = 1;
    if (IS("alltoallv")) {
        MPI_Alltoallv(&rank, sent, places, MPI_INT, &got, received, places, MPI_INT, WORLD);
        EXPECT(got == last);
    } else if (IS("allgatherv") || IS("reduce_scatter")) {
        /* Every third rank has a block, and they lie in reverse. */
        for (int i = 0; i < size; i++) received[i] = i % 3 == 0, places[i] = size - 1 - i, all[i] = 1;
        if (IS("allgatherv")) {
            MPI_Allgatherv(&rank, received[rank], MPI_INT, all, received, places, MPI_INT, WORLD);
            for (int i = 0; i < size; i++) EXPECT(all[places[i]] == (received[i] ? i : 1));
        } else {
            MPI_Reduce_scatter(all, &got, received, MPI_INT, MPI_SUM, WORLD);
            EXPECT(got == (received[rank] ? size : -1));
        }
    } else if (IS("groups")) {
        int triple[1][3] = {{size - 1, 1, -1}}, gone[2] = {3, 5};
        MPI_Group_range_incl(world, 1, triple, &some);
        MPI_Group_excl(some, 2, gone, &others);
        MPI_Group_union(others, world, &both);
        MPI_Group_difference(world, others, &rest);
        MPI_Comm_create(WORLD, both, &comm);
        MPI_Comm_rank(comm, &got);
        EXPECT(rank != 0 || got == size - 3);
        MPI_Group_free(&some), MPI_Group_free(&others), MPI_Group_free(&both), MPI_Group_free(&rest);
        MPI_Comm_free(&comm);
    } else {
        EXPECT(IS("nothing"));
    }
    MPI_Group_free(&world);
}

static void step(const char *name, int number) {
    int next = (rank + 1) % size, last = (rank + size - 1) % size, value = number, all[4];
    MPI_Comm comm;
    MPI_Datatype type;
    if (IS("print")) {
        printf("rank %d has come to step %d\n", rank, number);
    } else if (IS("gather")) {
        MPI_Gather(&value, 1, MPI_INT, all, 1, MPI_INT, 0, WORLD);
        EXPECT(rank > 0 || all[3] == number);
    } else if (IS("tags")) {
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, number, last, number, WORLD, MPI_STATUS_IGNORE);
    } else {
        EXPECT(IS("objects"));
        MPI_Comm_dup(WORLD, &comm);
        MPI_Type_vector(2, 1, 2, MPI_INT, &type);
        MPI_Type_commit(&type);
        MPI_Bcast(all, 1, type, 0, comm);
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (argc == 2) lists(argv[1]);
    for (int number = 0; argc > 2 && number < atoi(argv[2]); number++) step(argv[1], number);
    MPI_Barrier(WORLD);
    char line[200];
    FILE *status = rank == 0 ? fopen("/proc/self/status", "r") : NULL;
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6)) fprintf(stderr, "%d", atoi(line + 6));
    MPI_Finalize();
    return 0;
}
