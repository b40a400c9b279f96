/* long_lists CALL LENGTH [stuck]: rank 0 completes 40 receives by that call, in an array of LENGTH
   that it changes as programs do, and prints their order and times. With `stuck`, some never come. */
#include "expect.h"
#include <sys/mman.h>

#define WORLD MPI_COMM_WORLD
#define IS(text) !strcmp(name, text)
enum { FEW = 40, MOST = 400, ROUNDS = 3 };

static MPI_Request all[MOST];
static int values[MOST], indices[MOST];

/* Gives how many requests it has ended, or MPI_UNDEFINED. */
static int complete(const char *name, int length, MPI_Status *statuses) {
    int count = 1, flag = 1;
    if (IS("waitany")) MPI_Waitany(length, all, indices, statuses);
    else if (IS("testany")) MPI_Testany(length, all, indices, &flag, statuses);
    else if (IS("waitsome")) return MPI_Waitsome(length, all, &count, indices, statuses), count;
    else return MPI_Testsome(length, all, &count, indices, statuses), count;
    return !flag ? 0 : indices[0] == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
}

/* Each tag comes ROUNDS times. Odd tags have persistent requests, and tag 0 is cancelled. Ended
   requests are posted anew, and now and then two change places. */
static void receive(const char *name, int length) {
    int seen[FEW] = {0}, count, cancelled, left = (FEW - 1) * ROUNDS;
    MPI_Status statuses[MOST];
    for (int i = 0; i < MOST; i++) all[i] = MPI_REQUEST_NULL;
    for (int tag = 0; tag < FEW; tag++) {
        if (tag % 2) MPI_Recv_init(&values[tag], 1, MPI_INT, 1 + tag % 3, tag, WORLD, &all[tag]);
        if (tag % 2) MPI_Start(&all[tag]);
        else MPI_Irecv(&values[tag], 1, MPI_INT, 1 + tag % 3, tag, WORLD, &all[tag]);
    }
    MPI_Request spare = all[0];
    while ((count = complete(name, length, statuses)) != MPI_UNDEFINED) {
        for (int i = 0; i < count; i++) {
            int tag = statuses[i].MPI_TAG, at = indices[i];
            MPI_Test_cancelled(&statuses[i], &cancelled);
            printf("%d %d %.9f\n", at, cancelled ? -1 : tag, MPI_Wtime());
            if (cancelled) continue;
            EXPECT(values[tag] == 100 * tag + seen[tag]++);
            if (--left == FEW) MPI_Cancel(&spare);
            if (seen[tag] == ROUNDS) continue;
            if (tag % 2) MPI_Start(&all[at]);
            else MPI_Irecv(&values[tag], 1, MPI_INT, 1 + tag % 3, tag, WORLD, &all[at]);
        }
        if (count > 0 && left % 5 == 0) {
            MPI_Request moved = all[left % FEW];
            all[left % FEW] = all[7], all[7] = moved;
        }
    }
    EXPECT(left == 0);
}

/* Once a test has failed, the pages of the array that are far from the open request are unreadable. */
static void test_all(int rank) {
    enum { PAGE = 1 << 16, EACH = PAGE / sizeof(MPI_Request), COUNT = 3 * EACH };
    int flag, value = 0;
    if (rank == 1) MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(&rank, 1, MPI_INT, 0, 0, WORLD);
    if (rank > 0) return;
    MPI_Request *many = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(&value, i == EACH + 9, MPI_INT, i == EACH + 9 ? 1 : MPI_PROC_NULL, 0, WORLD, &many[i]);
    MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE);
    mprotect(many, PAGE, PROT_NONE), mprotect(many + 2 * EACH, PAGE, PROT_NONE);
    for (int i = 0; i < 10; i++) MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE);
    EXPECT(!flag);
    mprotect(many, 3 * PAGE, PROT_READ | PROT_WRITE);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    while (!flag) MPI_Testall(COUNT, many, &flag, MPI_STATUSES_IGNORE);
    EXPECT(value == 1 && many[0] == MPI_REQUEST_NULL && many[COUNT - 1] == MPI_REQUEST_NULL);
}

/* Freed receives are filled, in whatever order their messages come, while others stay open. */
static void freed(int rank) {
    for (int tag = 0; rank == 0 && tag < MOST; tag++)
        MPI_Irecv(&values[tag], 1, MPI_INT, 1, tag, WORLD, all), MPI_Request_free(all);
    for (int half = 0; half < 2; half++) {
        MPI_Barrier(WORLD);
        for (int tag = MOST - 1 - half; rank == 1 && tag >= 0; tag -= 2)
            MPI_Ssend(&(int){tag + 1}, 1, MPI_INT, 0, tag, WORLD);
        if (rank == 1) MPI_Send(NULL, 0, MPI_INT, 0, MOST, WORLD);
        if (rank == 0) MPI_Recv(NULL, 0, MPI_INT, 1, MOST, WORLD, MPI_STATUS_IGNORE);
        for (int tag = 0; rank == 0 && tag < MOST; tag++)
            EXPECT(values[tag] == (half || tag % 2 ? tag + 1 : 0));
    }
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    const char *name = argv[1];
    if (IS("testall")) test_all(rank);
    else if (IS("freed")) freed(rank);
    else if (rank == 0) receive(name, atoi(argv[2]));
    else
        for (int step = 0; step < FEW * (argc > 3 ? ROUNDS - 1 : ROUNDS); step++) {
            int tag = step * 7 % FEW, value = 100 * tag + step / FEW;
            if (tag == 0 || rank != 1 + tag % 3) continue;
            if (step % 4) MPI_Send(&value, 1, MPI_INT, 0, tag, WORLD);
            else MPI_Ssend(&value, 1, MPI_INT, 0, tag, WORLD);
        }
    MPI_Finalize();
    return 0;
}
