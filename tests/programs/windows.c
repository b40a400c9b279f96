/* One-sided calls, on 2 or more ranks. It is plain MPI, so any implementation can be the judge. */
#include "expect.h"

static int rank, size, next, previous;

/* Each rank has its own unit, and puts its matrix into the next one's, transposed. */
static void transposes(void) {
    int own[3][3], there[1 + 9], back[3][3];
    MPI_Datatype column, transposed;
    MPI_Win win;
    for (int i = 0; i < 9; i++) own[i / 3][i % 3] = 100 * rank + i;
    MPI_Type_vector(3, 1, 3, MPI_INT, &column);
    MPI_Type_create_hvector(3, 1, sizeof(int), column, &transposed);
    MPI_Type_commit(&transposed);
    MPI_Win_create(there, sizeof there, rank % 2 ? 1 : 4, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(own, 9, MPI_INT, next, next % 2 ? 4 : 1, 1, transposed, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 9; i++) EXPECT(there[1 + i] == 100 * previous + i % 3 * 3 + i / 3);
    MPI_Get(back, 1, transposed, next, next % 2 ? 4 : 1, 9, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    EXPECT(memcmp(own, back, sizeof own) == 0);
    MPI_Win_free(&win);
    MPI_Type_free(&column);
    MPI_Type_free(&transposed);
}

static void atomics(void) {
    struct cell { long count, owner; struct { double value; int index; } best; } *cell;
    long one = 1, ticket, tickets, none = -1, me = rank, was, wins;
    MPI_Request request;
    MPI_Win win;
    MPI_Win_allocate(sizeof *cell, sizeof(long), MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &win);
    *cell = (struct cell){0, -1, {-1, -1}};
    struct cell offer = {0, 0, {rank == 1 ? 9 : 2, rank}};
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, win);
    MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, win);
    MPI_Compare_and_swap(&me, &none, &was, MPI_LONG, 0, 1, win);
    MPI_Accumulate(&offer.best, 1, MPI_DOUBLE_INT, 0, 2, 1, MPI_DOUBLE_INT, MPI_MAXLOC, win);
    MPI_Win_flush(0, win);
    was = was == -1;
    MPI_Allreduce(&ticket, &tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&was, &wins, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(tickets == size * (size - 1) / 2 && wins == 1);
    MPI_Rget_accumulate(NULL, 0, MPI_LONG, &was, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_NO_OP, win,
                        &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT(was == size);
    /* A flush may complete what a request stands for. */
    MPI_Rget(&offer.best, 1, MPI_DOUBLE_INT, 0, 2, 1, MPI_DOUBLE_INT, win, &request);
    MPI_Win_unlock_all(win);
    EXPECT(offer.best.value == 9 && offer.best.index == 1);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_free(&win);
}

/* A token goes round, and each rank spins on its own memory until that comes. */
static void spins(void) {
    int *flag = calloc(1, sizeof *flag), one = 1;
    MPI_Aint own, theirs;
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, flag, sizeof *flag);
    MPI_Get_address(flag, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, previous, 0, &theirs, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int turn = 0; turn < 2; turn++) {
        if (turn == (rank != 0)) {
            MPI_Put(&one, 1, MPI_INT, next, theirs, 1, MPI_INT, win);
            MPI_Win_flush_all(win);
        } else {
            while (!*(volatile int *)flag) {
                MPI_Win_sync(win);
#ifdef MPICH /* It serves others only in calls that communicate. */
                MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
#endif
            }
        }
    }
    MPI_Win_unlock_all(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_detach(win, flag);
    MPI_Win_free(&win);
    free(flag);
}

static void posts(void) {
    _Alignas(16) int cell = 0; /* Some builds of MPICH misplace a window that is not. */
    int over;
    MPI_Group all, origin, target;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    for (int round = 0; round < 3; round++) {
        int value = 10 * rank + round;
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Put(&value, 1, MPI_INT, next, 0, 1, MPI_INT, win);
        MPI_Win_complete(win);
        for (over = 0; !over;) MPI_Win_test(win, &over);
        EXPECT(cell == 10 * previous + round);
    }
    MPI_Win_free(&win);
    MPI_Group_free(&all);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

static void shares(void) {
    int place, ranks, unit, *own, *first;
    MPI_Aint bytes;
    MPI_Comm node;
    MPI_Win win;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &place);
    MPI_Comm_size(node, &ranks);
    MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &own, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &first);
    EXPECT(bytes == sizeof(int) && unit == sizeof(int) && own == first + place);
    MPI_Win_fence(0, win);
    *own = 7 + place;
    MPI_Win_fence(0, win);
    for (int other = 0; other < ranks; other++) EXPECT(first[other] == 7 + other);
    MPI_Win_free(&win);
    MPI_Comm_free(&node);
}

static void refuses(void) {
    int cell = 5, *unit, found;
    MPI_Win win;
    MPI_Win_create(&cell, sizeof cell, sizeof cell, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found);
    EXPECT(found && *unit == sizeof cell);
    EXPECT(class_of(MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, win)) == MPI_ERR_RMA_SYNC);
    EXPECT(class_of(MPI_Win_unlock(next, win)) == MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, win);
    EXPECT(class_of(MPI_Put(&rank, 1, MPI_INT, size, 0, 1, MPI_INT, win)) == MPI_ERR_RANK);
#ifndef MPICH /* It does not check the range. */
    EXPECT(class_of(MPI_Put(&rank, 1, MPI_INT, next, 1, 1, MPI_INT, win)) == MPI_ERR_RMA_RANGE);
    EXPECT(class_of(MPI_Put(&rank, 1, MPI_INT, next, -1, 1, MPI_INT, win)) == MPI_ERR_RMA_RANGE);
#endif
    MPI_Win_unlock(next, win);
    MPI_Win_free(&win);
    EXPECT(cell == 5 && win == MPI_WIN_NULL);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    transposes(), atomics(), spins(), posts(), shares(), refuses();
    if (rank == 0) printf("right at %.12f\n", MPI_Wtime());
    return MPI_Finalize();
}
