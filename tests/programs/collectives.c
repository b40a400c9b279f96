/* Every collective within a group, in place and not, in each of its three forms. */
#include "together.h"

#define WORLD MPI_COMM_WORLD
#define EACH(r) for (int r = 0; r < size; r++)
static enum { BLOCKING, IMMEDIATE, PERSISTENT } form;

#define DO(blocking, immediate, ...) \
    do { \
        MPI_Request request; \
        if (form == BLOCKING) { \
            MPI_##blocking(__VA_ARGS__); \
        } else if (form == IMMEDIATE) { \
            MPI_##immediate(__VA_ARGS__, &request); \
            MPI_Wait(&request, MPI_STATUS_IGNORE); \
        } else { \
            MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request); \
            MPI_Start(&request); \
            MPI_Wait(&request, MPI_STATUS_IGNORE); \
            MPI_Request_free(&request); \
        } \
    } while (0)

static MPI_Datatype spaced; /* an int, and a gap as long */
static int mine[4 * MOST], got[4 * MOST], ones[MOST], backwards[MOST];

static void reset(void) {
    for (int i = 0; i < 4 * MOST; i++) mine[i] = 100 * rank + i, got[i] = -1;
}

static void with_a_root(int root) {
    reset();
    if (rank == root) DO(Bcast, Ibcast, mine, 3, MPI_INT, root, WORLD);
    else DO(Bcast, Ibcast, got, 3, spaced, root, WORLD);
    EXPECT(rank == root || (got[4] == 100 * root + 2 && got[3] == -1));

    reset();
    DO(Gather, Igather, mine, 2, MPI_INT, got, 2, spaced, root, WORLD);
    if (rank == root) EACH(r) EXPECT(got[4 * r + 2] == 100 * r + 1 && got[4 * r + 1] == -1);

    reset();
    got[backwards[root]] = 100 * root;
    void *own = rank == root ? MPI_IN_PLACE : mine;
    DO(Gatherv, Igatherv, own, 1, MPI_INT, got, ones, backwards, MPI_INT, root, WORLD);
    if (rank == root) EACH(r) EXPECT(got[backwards[r]] == 100 * r && got[backwards[r] + 1] == -1);

    reset();
    own = rank == root ? MPI_IN_PLACE : got;
    DO(Scatter, Iscatter, mine, 2, MPI_INT, own, 2, MPI_INT, root, WORLD);
    EXPECT(got[1] == (rank == root ? -1 : 100 * root + 2 * rank + 1) && mine[1] == 100 * rank + 1);

    DO(Scatterv, Iscatterv, mine, ones, backwards, MPI_INT, got, 1, spaced, root, WORLD);
    EXPECT(got[0] == 100 * root + backwards[rank]);

    reset();
    own = rank == root ? MPI_IN_PLACE : mine;
    DO(Reduce, Ireduce, own, rank == root ? mine : NULL, 2, MPI_INT, MPI_MAX, root, WORLD);
    EXPECT(mine[1] == 100 * (rank == root ? size - 1 : rank) + 1);
}

static void among_all(void) {
    reset();
    got[2 * rank] = rank;
    DO(Allgather, Iallgather, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, got, 1, spaced, WORLD);
    EACH(r) EXPECT(got[2 * r] == r && got[2 * r + 1] == -1);

    DO(Allgatherv, Iallgatherv, mine, 1, MPI_INT, got, ones, backwards, MPI_INT, WORLD);
    EACH(r) EXPECT(got[backwards[r]] == 100 * r);

    DO(Alltoall, Ialltoall, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, mine, 2, MPI_INT, WORLD);
    EACH(r) EXPECT(mine[2 * r + 1] == 100 * r + 2 * rank + 1);

    int in_order[MOST], bytes[MOST];
    MPI_Datatype ints[MOST], mixed[MOST];
    EACH(r) in_order[r] = r, bytes[r] = 8 * r, ints[r] = MPI_INT, mixed[r] = r % 2 ? spaced : MPI_INT;
    reset();
    DO(Alltoallv, Ialltoallv, mine, ones, backwards, MPI_INT, got, ones, in_order, MPI_INT, WORLD);
    EACH(r) EXPECT(got[r] == 100 * r + backwards[rank]);

    DO(Alltoallw, Ialltoallw, mine, ones, bytes, mixed, got, ones, bytes, ints, WORLD);
    EACH(r) EXPECT(got[2 * r] == 100 * r + 2 * rank);

    int total = 100 * size * (size - 1) / 2;
    DO(Allreduce, Iallreduce, mine, got, 3, MPI_INT, MPI_SUM, WORLD);
    EXPECT(got[2] == total + 2 * size && mine[2] == 100 * rank + 2);

    DO(Scan, Iscan, mine, got, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(got[0] == 100 * rank * (rank + 1) / 2);

    DO(Exscan, Iexscan, mine, got, 1, MPI_INT, MPI_SUM, WORLD);
    EXPECT(rank == 0 || got[0] == 100 * rank * (rank - 1) / 2);

    DO(Reduce_scatter, Ireduce_scatter, mine, got, ones, MPI_INT, MPI_SUM, WORLD);
    EXPECT(got[0] == total + rank * size);

    DO(Reduce_scatter_block, Ireduce_scatter_block, MPI_IN_PLACE, mine, 2, MPI_INT, MPI_SUM, WORLD);
    EXPECT(mine[1] == total + (2 * rank + 1) * size);
    DO(Barrier, Ibarrier, WORLD);
}

static void persistent_ones_start_in_any_order(void) {
    int values[2], sums[2];
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        MPI_Allreduce_init(values + i, sums + i, 1, MPI_INT, i ? MPI_SUM : MPI_PROD, WORLD,
                           MPI_INFO_NULL, requests + i);
    for (int turn = 1; turn < 4; turn++) {
        values[0] = rank ? 1 : turn, values[1] = turn;
        MPI_Start(requests + rank % 2);
        MPI_Start(requests + 1 - rank % 2);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        EXPECT(sums[0] == turn && sums[1] == turn * size);
    }
    MPI_Request_free(requests);
    MPI_Request_free(requests + 1);
}

static void mistakes(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    REFUSED(MPI_ERR_ROOT, MPI_Bcast(got, 1, MPI_INT, size, WORLD));
    REFUSED(MPI_ERR_ROOT, MPI_Bcast(got, 1, MPI_INT, MPI_ROOT, WORLD));
    REFUSED(MPI_ERR_COUNT, MPI_Bcast(got, -1, MPI_INT, 0, WORLD));
    REFUSED(MPI_ERR_TYPE, MPI_Allgather(mine, 1, MPI_DATATYPE_NULL, got, 1, MPI_INT, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(got, got, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Alltoall(got, 1, MPI_INT, got, 1, MPI_INT, WORLD));
    REFUSED(MPI_ERR_BUFFER, MPI_Allreduce(mine, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(mine, got, 1, MPI_INT, MPI_OP_NULL, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(mine, got, 1, MPI_FLOAT, MPI_BOR, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(mine, got, 1, MPI_INT, MPI_MINLOC, WORLD));
    REFUSED(MPI_ERR_OP, MPI_Allreduce(mine, got, 1, MPI_INT, MPI_REPLACE, WORLD));
}

int main(void) {
    begin();
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    EACH(r) ones[r] = 1, backwards[r] = 2 * (size - 1 - r);
    for (form = BLOCKING; form <= PERSISTENT; form++) {
        EACH(root) with_a_root(root);
        among_all();
    }
    persistent_ones_start_in_any_order();
    mistakes();
    MPI_Type_free(&spaced);
    return end();
}
